"""Recognises train, validation and test in the names of folders and tables, and in cells."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache

from scenepipe.core.records import SplitName
from scenepipe.data.names import composed, parent

UNLABELLED_NAME = re.compile(r"seg_pred|predict|unlabell?ed|untagged|no[-_ ]?label")
SPLIT_NAME = re.compile(
    r"(?:(?:seg|final)[-_ ]?)?"
    r"(?:(?P<train>train(?:ing)?|entrenamiento|entra[iî]nement|trein(?:ament)?o|训练集)"
    r"|(?P<validation>val(?:id|idation|idaci[oó]n|ida[cç][aã]o|idierung)?|dev|验证集)"
    r"|(?P<test>test(?:ing|e)?|prueba|测试集))"
    r"(?:[-_ ]?(?:set|data|daten|dataset|images|imgs?))?"
)
# These could also be part of a class's name, so they count only among other splits.
OTHER_TEST_WORDS = {"eval", "evaluation", "holdout"}


def words(name: str) -> list[str]:
    """`trainLabels_v2` has the words train, labels, v and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def split_named(name: str) -> SplitName | None:
    """The split that a whole name stands for."""
    if UNLABELLED_NAME.fullmatch(name.lower()):
        return SplitName.UNLABELLED
    match = SPLIT_NAME.fullmatch(composed(name).lower())
    return SplitName(str(match.lastgroup)) if match else None


def ticked_split(column: str) -> SplitName | None:
    """The split that a true/false column such as is_valid marks."""
    return split_named(re.sub(r"^(?:is|in|for)|images?$", "", "".join(words(column))))


def _split_of_word(word: str) -> SplitName | None:
    return SplitName.TEST if word in OTHER_TEST_WORDS else split_named(word)


@lru_cache(4096)
def split_mentioned(name: str) -> SplitName | None:
    """The one split among a name's words: `train_v2` has one, and `train_test_split` has none."""
    mentioned = set(map(_split_of_word, words(name))) - {None}
    return split_named(name) or (mentioned.pop() if len(mentioned) == 1 else None)


def without_split(name: str) -> tuple[str, ...]:
    """What the names of one data set's parts share, as `cars_train` and `cars_test` do."""
    return tuple(word for word in words(name) if not _split_of_word(word))


def splits_among(names: Iterable[str]) -> dict[str, SplitName]:
    """The splits among neighbouring folders. `train_station` beside `test_tube` is none."""
    names = list(names)
    splits = {name: split for name in names if (split := split_named(name))}
    alike: dict[tuple[str, ...], dict[str, SplitName]] = {}
    for name in names:
        if split := split_mentioned(name):
            rest = tuple(word for word in without_split(name) if not word.isdigit())
            alike.setdefault(rest, {})[name] = split
    for members in alike.values():
        if SplitName.TRAIN in members.values() and len(set(members.values())) > 1:
            splits = members | splits
    tests = [name for name, split in splits.items() if split == SplitName.TEST]
    if len(tests) == 2 and SplitName.VALIDATION not in splits.values():
        splits |= {name: SplitName.VALIDATION for name in tests if name.lower().startswith("eval")}
    return splits


def split_of_folder(folder: str) -> SplitName | None:
    """The split that the last such name in a path mentions."""
    return next(filter(None, map(split_mentioned, reversed(folder.split("/")))), None)


def splits_by_folder(paths: list[str]) -> dict[str, SplitName]:
    """For images outside class folders. A folder that holds them all tells no split apart."""
    folders = list(set(map(parent, paths)))
    wrapper = posixpath.commonpath(folders)
    splits = {each: split for each in folders if (split := split_of_folder(each[len(wrapper) :]))}
    return {path: splits[parent(path)] for path in paths if splits and parent(path) in splits}
