"""Builds the annotation tables from a source: every image found, checked, placed and hashed."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import Cache, project_cache
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.params import load_params
from scenepipe.core.paths import ANNOTATIONS
from scenepipe.core.records import (
    ImageRecord,
    Labelling,
    Labels,
    Skipped,
    SplitName,
    Summary,
    TaskName,
    class_list,
    natural_order,
)
from scenepipe.data.companions import companions
from scenepipe.data.duplicates.find import find_copies
from scenepipe.data.dvc_view import leave_out_ignored
from scenepipe.data.inspection import Inspected, inspect_files, inspection_notices
from scenepipe.data.labels.finding import find_layout
from scenepipe.data.labels.labelling import labelled_as_placed
from scenepipe.data.labels.layout import ACCEPTED, Layout
from scenepipe.data.names import composed
from scenepipe.data.params import DataParams
from scenepipe.data.sample import is_sample, point_to_own_data
from scenepipe.data.tally import Survey, check_skipped, describe, label_notices
from scenepipe.images.decoding import named_like_an_image
from scenepipe.images.params import project_bands
from scenepipe.images.source import Source

# Of a held-out set's labels. Past this, they are spelt otherwise rather than rare.
MAX_UNTRAINED = 0.05


def build_annotations(root: Path) -> None:
    params, cache = load_params(root, "data", DataParams), project_cache(root)
    source = params.open(root)
    leave_out_ignored(root, source)
    if sample := is_sample(source.location):
        print("data.source is the drawn sample, not real photos.")
        point_to_own_data(root / paths.RAW)

    found = survey(source, params, cache, project_bands(root))
    paths.SKIPPED.write(root, found.skipped)
    check_skipped(found, params.max_skipped)

    images = annotate(source, found, cache)
    _write_annotations(root, images)
    task = found.layout.task
    notices = [*label_notices(images, task), *found.layout.notices]
    paths.LABELLING.write(root, Labelling(task))
    paths.SUMMARY.write(root, Summary(sample, len(found.skipped), notices))
    print("\n".join([*describe(images, found), *map(printable, notices)]))


def survey(
    source: Source, params: DataParams, cache: Cache, bands: tuple[int, ...] | None
) -> Survey:
    if links := source.linked_folders():
        raise ScenepipeError(
            f"data.source holds links to folders ({some(links)}). DVC cannot see through them, "
            "so changes behind them would go unnoticed. Move the folders in, or link each file."
        )
    files = inspect_files(source, source.files, cache, bands)
    if all(file.problem for file in files):
        raise _no_images(source, files)
    # A broken image still shows where a class is. A README or a folder of notes does not.
    meant = [f.path for f in files if not f.problem or named_like_an_image(f.path)]
    layout = find_layout(source, meant, params.reading)
    beside = companions((file.path for file in files if file.problem), meant)
    files = [file for file in files if file.path not in beside]

    layout.notices += _classes_without_images(layout, meant, beside)
    layout.notices += inspection_notices(files)
    for file in files:
        if not file.problem and file.path not in layout.placements:
            file.problem = "lies outside any class folder"
    unusable = [Skipped(file.path, file.problem) for file in files if file.problem]
    return Survey(
        images=[file for file in files if not file.problem],
        skipped=unusable + layout.missing,
        lost_share=_lost_share(files, layout),
        layout=layout,
    )


def _classes_without_images(layout: Layout, images: list[str], others: set[str]) -> list[str]:
    """A class that has only videos would otherwise vanish without a word."""

    def class_folders(paths: Iterable[str]) -> set[str]:
        return {
            parent + path[len(parent) :].partition("/")[0]
            for parent in layout.class_parents
            for path in paths
            if path.startswith(parent) and "/" in path[len(parent) :]
        }

    with_others = class_folders(others)
    bare = sorted(with_others and with_others - class_folders(images))
    return [f"No class comes from {some(bare)}: there are no images there."] if bare else []


def _lost_share(files: list[Inspected], layout: Layout) -> float:
    folders = {posixpath.dirname(path) for path in layout.placements}

    def where_images_belong(path: str) -> bool:
        parents = (parent for parent in layout.class_parents if path.startswith(parent))
        return posixpath.dirname(path) in folders or any("/" in path[len(p) :] for p in parents)

    among = [file for file in files if where_images_belong(file.path)]
    return sum(bool(file.problem) for file in among) / max(1, len(among))


def _no_images(source: Source, files: list[Inspected]) -> ScenepipeError:
    if zips := [file.path for file in files if file.path.lower().endswith(".zip")]:
        advice = (
            f"To use the zip in it, set data.source to {(source.location / zips[0]).as_posix()}."
        )
    elif files:
        advice = f"Found: {some((f'{file.path} ({file.problem})' for file in files), 3)}."
    else:
        advice = f"It is empty.\n{ACCEPTED}"
    return ScenepipeError(f"data.source {source.location} holds no images. {advice}")


def annotate(source: Source, found: Survey, cache: Cache) -> list[ImageRecord]:
    layout = found.layout
    classes = _classes(found)
    if layout.validation_as_test():
        layout.notices.append(
            "The data has a validation set but no test set, so that set is used as the test set "
            "and validation is cut from train."
        )
    # Unlabelled images are searched too: once they get a label, they must not leak either.
    labelled = {file.sha256 for file in found.images if layout.placements[file.path].is_labelled}
    unlabelled = {file.sha256 for file in found.images} - labelled
    copies = find_copies(source, found.images, cache, unlabelled)
    images = [
        ImageRecord(
            file_path=file.path,
            sha256=file.sha256,
            copy_id=copies[file.sha256].copy_id,
            family=copies[file.sha256].family,
            levels=file.levels,
            bands=file.bands,
        )
        for file in found.images
    ]
    return labelled_as_placed(images, layout, classes)


def _classes(found: Survey) -> list[str]:
    """The training classes. One or none will do, as corrections.csv can add more."""
    layout = found.layout
    meant = {composed(name) for place in set(layout.placements.values()) for name in place.labels}
    layout.placements = {file.path: layout.placements[file.path] for file in found.images}
    classes = sorted(layout.training_classes(), key=natural_order)
    known = set(map(composed, classes))
    for split_name in (SplitName.TEST, SplitName.VALIDATION):
        meant -= _drop_untrained(layout, split_name, classes)
    if lost := sorted(meant - known):
        layout.notices.append(f"Left out, as none of their images can be read: {some(lost)}.")
    return classes


def _drop_untrained(layout: Layout, split_name: SplitName, classes: list[str]) -> set[str]:
    """Among many labels, a few rare ones may occur only in a held-out set. Gives those."""
    known = set(map(composed, classes))
    places = {
        path: each for path, each in layout.placements.items() if each.split_name == split_name
    }
    uses = Counter(composed(name) for place in places.values() for name in place.labels)
    if not (unknown := sorted(uses.keys() - known, key=natural_order)):
        return set()
    share = sum(uses[name] for name in unknown) / uses.total()
    if layout.task == TaskName.SINGLE or share > MAX_UNTRAINED:
        raise ScenepipeError(
            f"The {split_name} set has classes with no training images: {some(unknown)}. "
            f"Training has {some(classes) or 'none'}. Add training images for them, or take "
            f"them out of the {split_name} set."
        )
    for path, place in places.items():
        kept = tuple(name for name in place.labels if composed(name) in known)
        layout.placements[path] = place._replace(labels=Labels(kept))
    layout.notices.append(
        f"These labels of the {split_name} set are left out, as no training image has them: "
        f"{some(unknown)}."
    )
    return set(unknown)


def _write_annotations(root: Path, images: list[ImageRecord]) -> None:
    """A supplied validation set goes in the training table."""
    index = {name: str(position) for position, name in enumerate(class_list(images))}
    for name, table in ANNOTATIONS.items():
        sets = {name, SplitName.VALIDATION} if name == SplitName.TRAIN else {name}
        table.write(
            root,
            (image for image in images if image.supplied_split in sets),
            file_name=lambda image: posixpath.basename(image.file_path),
            class_index=lambda image: " ".join(index[name] for name in image.labels),
        )
