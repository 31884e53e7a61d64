"""Recognises the sets in the names of folders and tables, and in a table's cells."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache

from scenepipe.core.records import SplitName

UNLABELLED_NAMES = {"seg_pred", "predict", "unlabelled", "unlabeled"}
SET_NAME = re.compile(
    r"(?:(?:seg|final)[-_ ]?)?(?:(?P<train>train(?:ing)?)|(?P<validation>val(?:id|idation)?|dev)"
    r"|(?P<test>test(?:ing)?))(?:[-_ ]?(?:set|data|dataset|images|imgs?))?"
)
# Words for a set that could also be part of a class's name, so they count only among sets.
OTHER_SETS = {"eval": SplitName.TEST, "evaluation": SplitName.TEST, "holdout": SplitName.TEST}


def words(name: str) -> list[str]:
    """`trainLabels_v2` has the words train, labels, v and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def set_named(name: str) -> SplitName | None:
    """The set that a whole name stands for."""
    if name.lower() in UNLABELLED_NAMES:
        return SplitName.UNLABELLED
    match = SET_NAME.fullmatch(name.lower())
    return SplitName(str(match.lastgroup)) if match else None


def _set_of_word(word: str) -> SplitName | None:
    return set_named(word) or OTHER_SETS.get(word)


def set_mentioned(name: str) -> SplitName | None:
    """The one set among a name's words: `train_v2` has one, and `train_test_split` has none."""
    mentioned = set(map(_set_of_word, words(name))) - {None}
    return mentioned.pop() if len(mentioned) == 1 else None


def set_in_cell(value: str) -> SplitName | None:
    """For a column of sets, where blank means train, and `PublicTest` is a test set."""
    return set_named(value or "train") or set_mentioned(value)


def without_set(name: str) -> tuple[str, ...]:
    """What the names of one data set's parts share, as `cars_train` and `cars_test` do."""
    return tuple(word for word in words(name) if not _set_of_word(word))


def sets_among(names: Iterable[str]) -> dict[str, SplitName]:
    """The sets among neighbouring folders. `train_station` beside `test_tube` is none."""
    names = list(names)
    sets = {name: role for name in names if (role := set_named(name))}
    families: dict[tuple[str, ...], dict[str, SplitName]] = {}
    for name in names:
        if role := set_mentioned(name):
            family = tuple(word for word in without_set(name) if not word.isdigit())
            families.setdefault(family, {})[name] = role
    for members in families.values():
        if SplitName.TRAIN in members.values() and len(set(members.values())) > 1:
            sets = members | sets
    tests = [name for name, role in sets.items() if role == SplitName.TEST]
    if len(tests) == 2 and SplitName.VALIDATION not in sets.values():
        sets |= {name: SplitName.VALIDATION for name in tests if name.lower().startswith("eval")}
    return sets


@lru_cache(4096)
def _set_of_folder(folder: str) -> SplitName | None:
    return next(filter(None, map(set_mentioned, reversed(folder.split("/")))), None)


def set_of_path(path: str, wrapper: str = "") -> SplitName | None:
    """The set that the nearest of a file's folders mentions, inside the `wrapper` folder."""
    return _set_of_folder(path.removeprefix(wrapper).rpartition("/")[0])


def wrapper_of(paths: list[str]) -> str:
    """The folder that holds all the paths. Its name tells no set from another."""
    shared = posixpath.commonpath(list({path.rpartition("/")[0] for path in paths}) or [""])
    return f"{shared}/" if shared else ""
