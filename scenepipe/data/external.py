"""Lists the labelled images of a source that is to score a model. It needs no project."""

import hashlib
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PIL import Image

from scenepipe.core.errors import PictureError, ScenepipeError, some
from scenepipe.core.parallel import chunks, parallel_map
from scenepipe.core.records import ImageRecord
from scenepipe.data.inspection import FINGERPRINT_SIDE, companions
from scenepipe.data.labels.files import without_excluded
from scenepipe.data.labels.folders import LAYOUTS
from scenepipe.data.labels.masks import refuse_masks
from scenepipe.data.labels.read import no_images, read_manifest
from scenepipe.data.params import Reading
from scenepipe.images.decoding import decode, named_like_an_image, with_decoded
from scenepipe.images.intensity import Decoding
from scenepipe.images.source import Source

PARAM = re.compile(r"data\.(labels|\w+_column|group_pattern|separator):?")
SPACED = re.compile(r"^(  data\.\w+: )(\w\S*(?: \S+)+)(?=$|   #)", re.MULTILINE)
EXCLUDE = re.compile(r"data\.exclude: (\[.*\])(?=$|   #)", re.MULTILINE)


@dataclass(frozen=True)
class Labelled:
    images: list[ImageRecord]  # Only identical files share a copy_id.
    notices: list[str]


def list_labelled(source: Source, reading: Reading) -> Labelled:
    """`reading` has the model's task and classes. A damaged image is listed like any other."""
    files = without_excluded(source.files, reading.exclude)
    fingerprint = partial(_fingerprint, source)
    try:
        if not (paths := _image_paths(files, fingerprint)):
            raise no_images(source, dict.fromkeys(files, "not an image"))
        refuse_masks(paths, fingerprint, reading)
        manifest = read_manifest(source, paths, reading, _tags(source, paths))
    except ScenepipeError as error:
        raise ScenepipeError(_with_options(str(error), source)) from None
    if not (labelled := manifest.labels):
        raise ScenepipeError(f"No image in {source.location} has a label.\n{LAYOUTS}")
    manifest.use_validation_as_test()

    hashes = _hashes(source, sorted(labelled))
    found = [
        ImageRecord(path, sha256, copy_id=sha256[:16]) for path, sha256 in hashes.items() if sha256
    ]
    images = manifest.apply(found, reading.classes)
    notices = [_with_options(notice, source) for notice in manifest.notices]
    if unread := [path for path, sha256 in hashes.items() if not sha256]:
        notices.append(f"Left out, as they cannot be read: {some(unread, 3)}.")
    if len(paths) > len(labelled):
        notices.append(f"{len(paths) - len(labelled):,} images are unlabelled, and not scored.")
    if source.linked_folders():
        notices.append(f"Links to folders are not followed: {some(source.linked_folders(), 3)}.")
    return Labelled(images, notices)


def _fingerprint(source: Source, path: str) -> bytes:
    """Empty for a file that cannot be decoded."""
    try:
        image = decode(source.read(path), 4 * FINGERPRINT_SIDE, Decoding())
    except PictureError:
        return b""
    return image.resize((FINGERPRINT_SIDE,) * 2, Image.Resampling.BILINEAR).tobytes()


def _image_paths(files: list[str], decodes: Callable[[str], bytes]) -> list[str]:
    """Only a file whose name leaves it open is decoded."""
    named = list(filter(named_like_an_image, files))
    others = set(files).difference(named)
    unknown = sorted(others - companions(others, named))
    answers = zip(unknown, parallel_map(decodes, unknown), strict=True)
    return sorted(named + [path for path, is_image in answers if is_image])


def _tags(source: Source, paths: list[str]) -> dict[str, dict[str, str]]:
    """The hashed identifiers in DICOM files, which may have any name."""

    def tags(path: str) -> dict[str, str]:
        try:
            return with_decoded(source.read(path), 16, Decoding(), lambda seen: seen.contents.tags)
        except PictureError:
            return {}

    dicom = [
        p for p in paths if p.lower().endswith((".dcm", ".dicom")) or not named_like_an_image(p)
    ]
    return dict(zip(dicom, parallel_map(tags, dicom), strict=True))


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

    def exclusions(line: re.Match[str]) -> str:
        return " ".join(f"--exclude {shlex.quote(each)}" for each in json.loads(line[1]))

    message = EXCLUDE.sub(exclusions, message.replace(" in params.yaml", ""))
    message = SPACED.sub(lambda line: line[1] + shlex.quote(line[2]), message)
    message = PARAM.sub(lambda param: "--" + param[1].replace("_", "-"), message)
    return message.replace("data.exclude", "--exclude").replace("data.source", str(source.location))
