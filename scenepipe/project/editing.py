"""Changes params.yaml as a user would, keeping its comments."""

from collections.abc import Mapping
from pathlib import Path

from ruamel.yaml import YAML

from scenepipe.core.files import replacing


def round_trip() -> YAML:
    """Writes a file back with its comments and quotes."""
    yaml = YAML()
    yaml.width = 1 << 16  # Keep a long path on one line.
    yaml.preserve_quotes = True
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def set_params(path: Path, changes: Mapping[str, object]) -> None:
    """Keys are dotted, such as `data.source`."""
    yaml = round_trip()
    params = yaml.load(path)
    for name, value in changes.items():
        *sections, key = name.split(".")
        place = params
        for section in sections:
            place = place[section]
        place[key] = value
    with replacing(path) as file:
        yaml.dump(params, file)
