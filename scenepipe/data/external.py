"""Lists the labelled images of a source that is to score a model. It needs no project."""

import hashlib
import re
from dataclasses import dataclass

from scenepipe.core.errors import PictureError, ScenepipeError, some
from scenepipe.core.parallel import chunks, parallel_map
from scenepipe.core.records import ImageRecord
from scenepipe.data.companions import companions
from scenepipe.data.labels.finding import find_layout
from scenepipe.data.labels.labelling import labelled_as_placed
from scenepipe.data.labels.layout import LAYOUTS, WITHOUT_LABELS
from scenepipe.data.params import Reading
from scenepipe.images.decoding import decode, named_like_an_image
from scenepipe.images.intensity import Decoding
from scenepipe.images.source import Source

PARAM = re.compile(r"data\.(labels|label_column|group_column):?")


@dataclass(frozen=True)
class Labelled:
    images: list[ImageRecord]  # Only identical files share a copy_id.
    notices: list[str]


def list_labelled(source: Source, reading: Reading) -> Labelled:
    """`reading` has the model's task and classes. A damaged image is listed like any other."""
    if not (paths := _image_paths(source)):
        raise ScenepipeError(f"{source.location} holds no images.")
    try:
        layout = find_layout(source, paths, reading)
    except ScenepipeError as error:
        raise ScenepipeError(_with_options(str(error), source)) from None
    labelled = [path for path, place in layout.placements.items() if place.is_labelled]
    if not labelled:
        raise ScenepipeError(f"No image in {source.location} has a label.\n{LAYOUTS}")
    layout.validation_as_test()

    hashes = _hashes(source, sorted(labelled))
    found = [
        ImageRecord(path, sha256, copy_id=sha256[:16]) for path, sha256 in hashes.items() if sha256
    ]
    images = labelled_as_placed(found, layout, reading.classes)
    notices = [_with_options(notice, source) for notice in layout.notices]
    if unread := [path for path, sha256 in hashes.items() if not sha256]:
        notices.append(f"Left out, as they cannot be read: {some(unread, 3)}.")
    if len(paths) > len(labelled):
        notices.append(f"{len(paths) - len(labelled):,} images are unlabelled, and not scored.")
    if source.linked_folders():
        notices.append(f"Links to folders are not followed: {some(source.linked_folders(), 3)}.")
    return Labelled(images, notices)


def _image_paths(source: Source) -> list[str]:
    """Only a file whose name leaves it open is decoded."""

    def decodes(path: str) -> bool:
        try:
            decode(source.read(path), 16, Decoding())
        except PictureError:
            return False
        return True

    named = list(filter(named_like_an_image, source.files))
    others = set(source.files).difference(named)
    unknown = sorted(others - companions(others, named))
    answers = zip(unknown, parallel_map(decodes, unknown), strict=True)
    return sorted(named + [path for path, is_image in answers if is_image])


def _hashes(source: Source, paths: list[str]) -> dict[str, str]:
    """Empty for a file that cannot be read."""

    def sha256(path: str) -> str:
        try:
            return hashlib.sha256(source.read(path)).hexdigest()
        except PictureError:
            return ""

    groups = parallel_map(lambda group: {path: sha256(path) for path in group}, chunks(paths, 64))
    return {path: value for group in groups for path, value in group.items()}


def _with_options(message: str, source: Source) -> str:
    """A message about params, for someone who has a command's options in their place."""
    message = message.replace(f"\n{WITHOUT_LABELS}", "").replace(" in params.yaml", "")
    message = PARAM.sub(lambda param: "--" + param[1].replace("_", "-"), message)
    return message.replace("data.source", str(source.location))
