"""Builds the annotation tables from a source: every image found, checked, labelled and hashed."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import Cache, project_cache
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.groups import anonymous_path
from scenepipe.core.params import load_params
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
from scenepipe.data.duplicates.find import find_duplicates
from scenepipe.data.dvc_view import leave_out_ignored
from scenepipe.data.inspection import Inspected, companions, inspect_files, inspection_notices
from scenepipe.data.labels.files import without_excluded
from scenepipe.data.labels.masks import refuse_masks
from scenepipe.data.labels.read import no_images, read_manifest
from scenepipe.data.manifest import Manifest
from scenepipe.data.names import composed, parent
from scenepipe.data.params import DataParams
from scenepipe.data.sample import is_sample, point_to_own_data
from scenepipe.images.decoding import named_like_an_image
from scenepipe.images.params import project_bands
from scenepipe.images.source import Source

# Of a held-out split's labels. Past this, they are spelt otherwise rather than rare.
MAX_UNTRAINED = 0.05
ONE_CLASS = ' To learn from good images alone, see "Anomaly detection" in the manual.'


@dataclass
class Survey:
    """What a source holds, before the search for duplicates."""

    images: list[Inspected]
    skipped: list[Skipped]
    lost_share: float  # Of the files in class and unlabelled folders, those that are skipped.
    manifest: Manifest


def build_annotations(root: Path) -> None:
    params, cache = load_params(root, "data", DataParams), project_cache(root)
    source = params.open(root)
    leave_out_ignored(root, source)
    if sample := is_sample(source.location):
        print("data.source is the synthetic sample, not real photos.")
        point_to_own_data(root / paths.RAW)

    found = survey(root, source, params, cache)
    paths.SKIPPED.write(root, found.skipped)
    if found.lost_share > params.max_skipped:
        raise ScenepipeError(
            f"{found.lost_share:.1%} of the files cannot be used ({_causes(found.skipped)}), which "
            f"is past data.max_skipped ({params.max_skipped:g}). {paths.SKIPPED.path} lists them. "
            "Repair or exclude them, or raise the limit."
        )

    images, task = annotate(source, found, cache), found.manifest.task
    _write_annotations(root, images)
    notices = _anonymous([*_label_notices(images, task), *found.manifest.notices], images)
    paths.LABELLING.write(root, Labelling(task))
    paths.SUMMARY.write(root, Summary(sample, len(found.skipped), notices))
    print("\n".join([*_counts(images, found.skipped), *map(printable, notices)]))


def survey(root: Path, source: Source, params: DataParams, cache: Cache) -> Survey:
    reading = params.reading(root)
    if links := without_excluded(source.linked_folders(), reading.exclude):
        raise ScenepipeError(
            f"data.source holds links to folders ({some(links)}). DVC cannot see through them, "
            "so changes behind them would go unnoticed. Move the folders in, or link each file."
        )
    wanted = without_excluded(source.files, reading.exclude)
    files = inspect_files(source, wanted, cache, project_bands(root))
    if all(file.problem for file in files):
        raise no_images(source, {file.path: file.problem for file in files})
    # A broken image still shows where a class is. A README or a folder of notes does not.
    meant = {file.path: file for file in files if file.is_image or named_like_an_image(file.path)}
    refuse_masks(list(meant), lambda path: meant[path].fingerprint, reading)
    tags = {file.path: file.tags for file in files if file.tags}
    manifest = read_manifest(source, list(meant), reading, tags)
    beside = companions((file.path for file in files if not file.is_image), meant)
    files = [file for file in files if file.path not in beside]

    if excluded := len(source.files) - len(wanted):
        manifest.notices.append(f"data.exclude leaves out {excluded:,} of the files.")
    manifest.notices += _classes_without_images(manifest, meant, beside)
    manifest.notices += inspection_notices(files)
    for file in files:
        if not file.problem and file.path in manifest.strays:
            file.problem = "lies outside any class folder"
    unusable = [Skipped(file.path, file.problem) for file in files if file.problem]
    return Survey(
        images=[file for file in files if not file.problem],
        skipped=unusable + manifest.missing,
        lost_share=_lost_share(files, meant.keys() - manifest.strays, manifest),
        manifest=manifest,
    )


def _class_folder(path: str, manifest: Manifest) -> str:
    """Empty for a file outside the class folders."""
    for start in manifest.class_parents:
        if path.startswith(start) and "/" in path[len(start) :]:
            return path[: path.index("/", len(start))]
    return ""


def _classes_without_images(
    manifest: Manifest, images: Iterable[str], others: Iterable[str]
) -> list[str]:
    """A class that has only videos would otherwise vanish without a word."""
    bare = {_class_folder(path, manifest) for path in others} - {""}
    bare -= {_class_folder(path, manifest) for path in (images if bare else ())}
    return [f"No class comes from {some(sorted(bare))}: there are no images there."] if bare else []


def _lost_share(files: list[Inspected], images: set[str], manifest: Manifest) -> float:
    folders = set(map(parent, images))
    among = [f for f in files if parent(f.path) in folders or _class_folder(f.path, manifest)]
    return sum(bool(file.problem) for file in among) / max(1, len(among))


def annotate(source: Source, found: Survey, cache: Cache) -> list[ImageRecord]:
    manifest = found.manifest
    classes = _classes(found)
    if manifest.use_validation_as_test():
        manifest.notices.append(
            "The data has a validation set but no test set, so that set is used as the test set "
            "and validation is cut from train."
        )
    # Unlabelled images are searched too: once they get a label, they must not leak either.
    labels = [manifest.labels.get(file.path) for file in found.images]
    ids, notices = find_duplicates(source.read_listed, found.images, labels, cache)
    manifest.notices += notices
    images = [
        ImageRecord(
            file_path=file.path,
            sha256=file.sha256,
            copy_id=ids[file.sha256].copy_id,
            family=ids[file.sha256].family,
            levels=file.levels,
            bands=file.bands,
        )
        for file in found.images
    ]
    return manifest.apply(images, classes)


def _classes(found: Survey) -> list[str]:
    """The training classes. One or none will do, as corrections.csv can add more."""
    manifest, readable = found.manifest, {file.path for file in found.images}
    meant = {composed(name) for own in set(manifest.labels.values()) for name in own}
    manifest.labels = {path: own for path, own in manifest.labels.items() if path in readable}
    classes = sorted(manifest.training_classes(), key=natural_order)
    for split in (SplitName.TEST, SplitName.VALIDATION):
        meant -= _drop_untrained(manifest, split, classes)
    if lost := sorted(meant - set(map(composed, classes))):
        manifest.notices.append(f"Left out, as none of their images can be read: {some(lost)}.")
    return classes


def _drop_untrained(manifest: Manifest, split: SplitName, classes: list[str]) -> set[str]:
    """Among many labels, a few rare ones may occur only in a held-out split. Gives those."""
    known, labels = set(map(composed, classes)), manifest.labels_in(split)
    uses = Counter(composed(name) for own in labels.values() for name in own)
    if not (unknown := sorted(uses.keys() - known, key=natural_order)):
        return set()
    share = sum(uses[name] for name in unknown) / uses.total()
    if manifest.task == TaskName.SINGLE or share > MAX_UNTRAINED:
        raise ScenepipeError(
            f"The {split} set has classes with no training images: {some(unknown)}. "
            f"Training has {some(classes) or 'none'}. Add training images for them, or list "
            f"their {split} images in data.exclude." + (ONE_CLASS if len(classes) == 1 else "")
        )
    for path, own in labels.items():
        manifest.labels[path] = Labels(tuple(name for name in own if composed(name) in known))
    manifest.notices.append(
        f"These labels of the {split} set are left out, as no training image has them: "
        f"{some(unknown)}."
    )
    return set(unknown)


def _write_annotations(root: Path, images: list[ImageRecord]) -> None:
    """A supplied validation set goes in the training table."""
    index = {name: str(position) for position, name in enumerate(class_list(images))}
    for name, table in paths.ANNOTATIONS.items():
        splits = {name, SplitName.VALIDATION} if name == SplitName.TRAIN else {name}
        table.write(
            root,
            (image for image in images if image.supplied_split in splits),
            file_name=lambda image: posixpath.basename(image.file_path),
            class_index=lambda image: " ".join(index[name] for name in image.labels),
        )


def _anonymous(notices: list[str], images: list[ImageRecord]) -> list[str]:
    """Notices reach the report, and a path in one could name a patient."""
    text = "\n".join(notices)
    for image in [each for each in images if each.group and each.file_path in text]:
        notices = [notice.replace(image.file_path, anonymous_path(image)) for notice in notices]
    return notices


def _label_notices(images: list[ImageRecord], task: TaskName) -> Iterator[str]:
    counts = [len(each.labels) for each in images if each.supplied_split != SplitName.UNLABELLED]
    if task == TaskName.MULTI and counts:
        yield (
            f"The task is multi-label: of {len(counts):,} labelled images, "
            f"{sum(count > 1 for count in counts):,} have several and "
            f"{counts.count(0):,} have none."
        )
    spellings = defaultdict(list)
    for name in class_list(images):
        spellings[name.casefold()].append(name)
    # Single letters are often classes in both cases.
    alike = [" and ".join(names) for key, names in spellings.items() if names[1:] and key[1:]]
    if alike:
        yield f"These differ only in letter case, and count as different classes: {some(alike, 3)}."


def _counts(images: list[ImageRecord], skipped: list[Skipped]) -> Iterator[str]:
    sizes = Counter(image.supplied_split for image in images)
    yield f"Images: {', '.join(f'{sizes[name]:,} {name}' for name in SplitName if name in sizes)}."
    if classes := class_list(images):
        yield f"{len(classes):,} {'class' if len(classes) == 1 else 'classes'}: {some(classes)}."
    if skipped:
        yield f"Skipped {len(skipped):,} files ({_causes(skipped)}); see {paths.SKIPPED.path}."


def _causes(skipped: list[Skipped]) -> str:
    """The commonest reasons, without the details that follow a colon."""
    counts = Counter(file.reason.partition(":")[0] for file in skipped)
    return some((f"{count:,} {reason}" for reason, count in counts.most_common()), 5, "; ")
