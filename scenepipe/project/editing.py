"""Changes params.yaml and dvc.yaml as a user would, keeping their comments."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML, YAMLError

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import write_bytes
from scenepipe.core.params import unknown_param

ABSENT = object()
Key = tuple[str, ...]


def round_trip() -> YAML:
    """Writes a file back with its comments and quotes."""
    editor = YAML()
    editor.width = 1 << 16  # Keep a long path on one line.
    editor.preserve_quotes = True
    editor.indent(mapping=2, sequence=4, offset=2)
    return editor


def load_keys(name: str, text: bytes) -> dict[str, Any]:
    try:
        keys = round_trip().load(text.decode("utf-8-sig")) or {}
    except (YAMLError, UnicodeError) as error:
        raise ScenepipeError(f"{name} is not valid YAML. Mend it first: {error}") from None
    if not isinstance(keys, dict):
        raise ScenepipeError(f"{name} must hold keys with values. Mend it first.")
    return keys


def dump_keys(keys: Mapping[str, Any]) -> bytes:
    text = io.BytesIO()
    round_trip().dump(keys, text)
    return text.getvalue()


def with_params(text: bytes, changes: Mapping[str, object]) -> bytes:
    """Keys are dotted, such as `data.source`. As with `dvc exp run -S`, they must exist."""
    params = load_keys("params.yaml", text)
    for name, value in changes.items():
        *sections, key = name.split(".")
        place: Any = params
        for section in sections:
            place = place.get(section) if isinstance(place, dict) else None
        if not isinstance(place, dict) or key not in place:
            raise ScenepipeError(unknown_param(name, [".".join(key) for key in _key_lines(text)]))
        if isinstance(place[key], dict):
            raise ScenepipeError(
                f"{name} is a section. Name a key, as in {name}.{min(place[key])}."
            )
        place[key] = value
    return dump_keys(params)


def set_params(path: Path, changes: Mapping[str, object]) -> None:
    write_bytes(path, with_params(path.read_bytes(), changes))


@dataclass
class Merge:
    """Puts a user's changes into the release's new file, which gives the order and comments."""

    name: str
    restore: bool  # Whether a key that the user took out comes back, because the code needs it.
    added: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def run(self, base: bytes, mine: bytes, new: bytes) -> bytes:
        versions = (load_keys(self.name, text) for text in (base, mine, new))
        return _with_own_comments(dump_keys(self._value((), *versions)), base, mine)

    def _value(self, key: Key, base: Any, mine: Any, new: Any) -> Any:
        if isinstance(mine, dict) and isinstance(new, dict):
            self._keys(key, base if isinstance(base, dict) else {}, mine, new)
            return new
        if all(isinstance(value, list) for value in (base, mine, new)):
            for item in base:
                if item not in mine and item in new:
                    new.remove(item)
            new.extend([item for item in mine if item not in base and item not in new])
            return new
        if mine == base:
            if new != base and self.restore:
                self.notes.append(f"{'.'.join(key)} had the old default, {base}, and is now {new}.")
            return new
        if new not in (base, mine):
            self.notes.append(f"{self.name} keeps your {'.'.join(key)}; this release has {new}.")
        return mine

    def _keys(self, parent: Key, base: dict, mine: dict, new: dict) -> None:
        for name in [name for name in new if name not in mine]:
            if name in base and not self.restore:
                del new[name]
            else:
                self.added.append(".".join((*parent, str(name))))
        for name, value in mine.items():
            key = (*parent, str(name))
            if name in new:
                new[name] = self._value(key, base.get(name, ABSENT), value, new[name])
            elif name not in base:
                new[name] = value
            elif value != base[name]:
                self.notes.append(f"{self.name} no longer has {'.'.join(key)}, which was {value}.")


def _with_own_comments(text: bytes, base: bytes, mine: bytes) -> bytes:
    """Put each comment that the user wrote above the key that it stood by, or else at the end."""
    known = {*_comments(base).values(), *_comments(text).values()}
    lines, places, own_places = text.decode().split("\n"), _key_lines(text), _key_lines(mine)
    above: list[list[str]] = [[] for _ in lines]
    for number, comment in _comments(mine).items():
        if comment not in known:
            later = (key for key, line in own_places.items() if line >= number and key in places)
            place = next((places[key] for key in later), -1)
            indent = " " * (len(lines[place]) - len(lines[place].lstrip()))
            above[place].append(f"{indent}{comment}\n")
    return "\n".join("".join(own) + line for own, line in zip(above, lines, strict=True)).encode()


def _key_lines(text: bytes) -> dict[Key, int]:
    def walk(node: yaml.Node | None, parent: Key) -> Iterator[tuple[Key, int]]:
        if isinstance(node, yaml.MappingNode) and not node.flow_style:
            for name, value in node.value:
                key = (*parent, str(name.value))
                yield key, name.start_mark.line
                yield from walk(value, key)

    return dict(walk(yaml.compose(text, yaml.BaseLoader), ()))


def _comments(data: bytes) -> dict[int, str]:
    """By line. A comment is what is left once the tokens are blanked out."""
    text = data.decode("utf-8-sig")
    rest = list(text)
    tokens: Iterator[Any] = yaml.scan(text, yaml.BaseLoader)
    for token in tokens:
        for index in range(token.start_mark.index, token.end_mark.index):
            if rest[index] != "\n":
                rest[index] = " "
    lines = (line.strip() for line in "".join(rest).split("\n"))
    return {number: line for number, line in enumerate(lines) if line}
