"""Joins a user's params.yaml or dvc.yaml with the release's, key by key.

The result is the release's file, with its order and comments, into which the user's changes go.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from ruamel.yaml import YAMLError

from scenepipe.core.errors import ScenepipeError
from scenepipe.project.editing import round_trip

ABSENT = object()
Key = tuple[str, ...]


@dataclass
class Merged:
    """The text, and the dotted keys that a user should hear of."""

    complete: bool  # Whether a key that the user took out comes back, because the code needs it.
    text: bytes = b""
    added: list[str] = field(default_factory=list)
    dropped: dict[str, object] = field(default_factory=dict)  # With the value that the user had.
    new_defaults: dict[str, tuple[object, object]] = field(default_factory=dict)
    overruled: dict[str, object] = field(default_factory=dict)  # With the release's new value.


def merge_yaml(name: str, base: bytes, mine: bytes, new: bytes, complete: bool) -> Merged:
    editor, merged, output = round_trip(), Merged(complete), io.StringIO()
    try:
        own_text = mine.decode("utf-8-sig")
        own = editor.load(own_text)
    except (YAMLError, UnicodeError) as error:
        raise ScenepipeError(f"{name} is not valid YAML. Mend it first: {error}") from None
    if not isinstance(own, dict):
        raise ScenepipeError(f"{name} holds no keys. Bring it back with git first.")
    editor.dump(_merge(editor.load(base), own, editor.load(new), (), merged), output)
    merged.text = _with_own_comments(output.getvalue(), base.decode(), own_text).encode()
    return merged


def _merge(base: Any, mine: Any, new: Any, key: Key, merged: Merged) -> Any:
    if isinstance(mine, dict) and isinstance(new, dict):
        _merge_keys(base if isinstance(base, dict) else {}, mine, new, key, merged)
        return new
    if all(isinstance(value, list) for value in (base, mine, new)):
        for item in base:
            if item not in mine and item in new:
                new.remove(item)
        new.extend([item for item in mine if item not in base and item not in new])
        return new
    if mine == base:
        if new != base:
            merged.new_defaults[".".join(key)] = (base, new)
        return new
    if new not in (base, mine):
        merged.overruled[".".join(key)] = new
    return mine


def _merge_keys(base: dict, mine: dict, new: dict, parent: Key, merged: Merged) -> None:
    for name in [name for name in new if name not in mine]:
        if name in base and not merged.complete:
            del new[name]
        else:
            merged.added.append(".".join((*parent, str(name))))
    for name, value in mine.items():
        key = (*parent, str(name))
        if name in new:
            new[name] = _merge(base.get(name, ABSENT), value, new[name], key, merged)
        elif name not in base:
            new[name] = value
        elif value != base[name]:
            merged.dropped[".".join(key)] = value


def _with_own_comments(text: str, base: str, mine: str) -> str:
    """Put each comment that the user wrote above the key that it stood by, or else at the end."""
    known = {*_comments(base).values(), *_comments(text).values()}
    lines = text.split("\n")
    places = dict(_key_lines(yaml.compose(text, yaml.BaseLoader)))
    own_places = dict(_key_lines(yaml.compose(mine, yaml.BaseLoader)))
    above: list[list[str]] = [[] for _ in lines]
    for number, comment in _comments(mine).items():
        if comment not in known:
            later = (key for key, line in own_places.items() if line >= number and key in places)
            place = next((places[key] for key in later), -1)
            indent = " " * (len(lines[place]) - len(lines[place].lstrip()))
            above[place].append(f"{indent}{comment}\n")
    return "\n".join("".join(own) + line for own, line in zip(above, lines, strict=True))


def _key_lines(node: yaml.Node | None, parent: Key = ()) -> Iterator[tuple[Key, int]]:
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        for name, value in node.value:
            key = (*parent, str(name.value))
            yield key, name.start_mark.line
            yield from _key_lines(value, key)


def _comments(text: str) -> dict[int, str]:
    """By line. A comment is what is left once the tokens are blanked out."""
    rest = list(text)
    tokens: Iterator[Any] = yaml.scan(text, yaml.BaseLoader)
    for token in tokens:
        for index in range(token.start_mark.index, token.end_mark.index):
            if rest[index] != "\n":
                rest[index] = " "
    lines = (line.strip() for line in "".join(rest).split("\n"))
    return {number: line for number, line in enumerate(lines) if line}
