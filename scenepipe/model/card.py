"""The stored formats: the card (model.json), and how model.onnx carries it."""

import re
import zlib
from typing import Any

from scenepipe.errors import ScenepipeError

FORMAT_VERSION = 1
Card = dict[str, Any]
# The checksum is the last entry of the metadata, so its digits are the file's last bytes.
BLANK_CHECKSUM = "0" * 8


def _checksum(model: bytes) -> bytes:
    return b"%08x" % zlib.crc32(memoryview(model)[: -len(BLANK_CHECKSUM)])


def sealed(model: bytes) -> bytes:
    assert model.endswith(BLANK_CHECKSUM.encode())
    return model[: -len(BLANK_CHECKSUM)] + _checksum(model)


def check_model(model: bytes, name: str) -> None:
    """Refuse a file before ONNX Runtime parses it: damaged weights would load, and be wrong."""
    version = re.search(rb'"format_version":\s*(\d{1,9})', model)
    if version and int(version[1]) > FORMAT_VERSION:
        raise ScenepipeError(
            f"{name} has format version {int(version[1])}, which is newer than this scenepipe "
            f"reads ({FORMAT_VERSION}). Upgrade scenepipe."
        )
    if not version or not model.endswith(_checksum(model)):
        raise ScenepipeError(
            f"{name} is damaged, or is not a scenepipe model. Use an unchanged copy of the "
            "data/04_model/model.onnx that `dvc repro` writes."
        )
