"""Finds the images that must stay on one side of the split, such as those of one patient.

The evidence is a column, a sub-folder, a DICOM tag or the start of the file names whose values
each hold a few images, and mostly one class. No notice or error here shows such a value.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename
from statistics import median_low

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.groups import cluster_ids
from scenepipe.core.records import Labels, SplitName
from scenepipe.data.labels import headers
from scenepipe.data.labels.split_names import words
from scenepipe.data.labels.table import Table, no_such_column
from scenepipe.data.manifest import Manifest, QuestionError, choice
from scenepipe.data.names import composed, parent, stem
from scenepipe.data.params import AUTO, NONE, Reading

Values = dict[str, str]  # By path. An image without a value is left out.
ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9A-Za-z]{16,}\.\w+")  # Each altered version of one image.
# As in 00012_00003, p7_view2, p7f2, anna (2) and 10_left.
FRAME = re.compile(r"(.+?)(?:[-_. (]+|(?<=\d)(?=[a-z]\d))([^\W\d_]*[-_ ]?\d+|[^\W\d_]+)\)?")
WORD_AND_NUMBER = re.compile(r"\D+\d+")
SERIAL = re.compile(r"(?!.*20\d{6}).*\d")  # A name with a number that is no date.
COUNTER = re.compile(r"(?!(?:19|20)\d\d(?:\d{4})?$)\d+")  # A number that is no year or date.
MIN_KAPPA = 0.2  # What two classes give if a group's images are 72% of one class.
MIN_KAPPA_OF_FEW = 0.5  # A few values, such as a sex, may go with the class and be no groups.
MIN_Z = 3  # Standard errors above chance.
MIN_PER_CLASS = 3  # Groups: one each for train, validation and test.
MIN_UNSURE = 5  # Groups in each class, where their names or labels leave them in doubt.
ENOUGH = 10  # With fewer groups, one of them would be most of the test set.
NO_GROUPS = choice("group_column", NONE, "the images are independent")


@dataclass(eq=False)
class Candidate:
    name: str  # As data.group_column takes it.
    values: Values
    is_named: bool = False  # Its name says that it is a group, whatever the labels are.
    is_id: bool = False

    @cached_property
    def count(self) -> int:
        return len(set(self.values.values()))

    @property
    def choice(self) -> str:
        return choice("group_column", self.name, f"{self.count:,} groups")


def add_groups(
    manifest: Manifest,
    images: list[str],
    tables: list[Table],
    tags: Mapping[str, Mapping[str, str]],
    reading: Reading,
) -> None:
    images = [path for path in images if path not in manifest.strays]
    used = [] if reading.group_pattern == NONE else [_by_pattern(images, reading.group_pattern)]
    if reading.group_column != NONE and not (used and reading.group_column == AUTO):
        candidates = [
            *_columns(tables, reading),
            *_tags(tags),
            *_subfolders(images, manifest, reading.class_level),
            *_file_names(images, manifest),
        ]
        if reading.group_column == AUTO:
            used = _by_evidence(candidates, manifest)
        else:
            by_name = {each.name: each for each in reversed(candidates)}
            if not (name := headers.declared(by_name, reading.group_column)):
                raise no_such_column("group_column", reading.group_column, tables)
            used.append(by_name[name])
    if reading.group_column != NONE and (versions := _roboflow(images, manifest)):
        used.insert(0, Candidate("the name before .rf.", versions))
    for each in used:
        manifest.groups = _joined(manifest.groups, each.values)
    if used:
        manifest.notices.append(
            f"{len(set(manifest.groups.values())):,} groups come from "
            f"{' and '.join(each.name for each in used)}, and each stays on one side of the split."
        )


def predicts_labels(
    values: Values,
    labels: Mapping[str, Labels],
    finer: Values | None = None,
    kappa: float = MIN_KAPPA,
) -> bool:
    """Whether images that share a value share their labels more often than by chance.

    Each of the `finer` groups counts once: an age holds one class only as each patient does.
    """
    pairs: Iterable[tuple[str, Labels]]
    if finer:
        rows = {(finer.get(p, p), value, labels[p]) for p, value in values.items() if p in labels}
        pairs = (row[1:] for row in rows)
    else:
        pairs = ((value, labels[path]) for path, value in values.items() if path in labels)
    counts, sizes, classes = Counter(pairs), Counter[str](), Counter[Labels]()
    for (value, own), count in counts.items():
        sizes[value] += count
        classes[own] += count
    chance = sum((count / classes.total()) ** 2 for count in classes.values()) if counts else 1
    if len(classes) < 2 or not (repeats := sizes.total() - len(sizes)):
        return False
    alike = sum(n * (n - 1) / (sizes[value] - 1) for (value, _), n in counts.items() if n > 1)
    excess = alike / sum(size for size in sizes.values() if size > 1) - chance
    # Groups are fewer than images and show less, and doubt keeps images together.
    is_sure = excess >= (MIN_Z / 2 if finer else MIN_Z) * math.sqrt(chance * (1 - chance) / repeats)
    return is_sure and excess >= kappa * (1 - chance)


def _by_evidence(candidates: list[Candidate], manifest: Manifest) -> list[Candidate]:
    """From the finest to the coarsest, join each candidate that leaves enough groups to split."""
    labels, label_sets = manifest.labels, len(set(manifest.labels.values()))
    shared = [each for each in candidates if 1 < each.count < len(each.values)]
    used: list[Candidate] = []
    too_few: list[Candidate] = []
    groups: Values = {}
    for each in sorted(shared, key=lambda each: (-each.count, not each.is_named)):
        labelled = {value for path, value in each.values.items() if path in labels}
        is_finer = len(labelled) > label_sets  # Or else it is the labels in other words.
        is_pure = is_finer and predicts_labels(each.values, labels, groups)
        if not (each.is_named or each.is_id or is_pure):
            continue
        if not _can_split(each.values, labels) or (used and each.count < ENOUGH):
            too_few += [each] if each.is_named or is_pure else []
            continue
        joined = _joined(groups, each.values)
        if used and not (_can_split(joined, labels) and len(set(joined.values())) >= ENOUGH):
            names = " and ".join(one.name for one in (*used, each))
            problem = f"Each of {names} could be the groups, and together they leave too few"
            raise QuestionError(problem, [*(one.choice for one in (*used, each)), NO_GROUPS])
        if len(set(joined.values())) != len(set(groups.values())) or len(joined) > len(groups):
            used.append(each)
            groups = joined
    for each in () if used else too_few:
        is_pure = predicts_labels(each.values, labels, kappa=MIN_KAPPA_OF_FEW)
        is_kept_apart = manifest.labels_in(SplitName.TEST) and not _in_both(each, manifest)
        if each.is_named or (is_pure and not is_kept_apart):
            raise QuestionError(
                f"The values of {each.name} look like groups, such as videos or patients. If they "
                f"are, only a split by them gives a true score, and that needs {MIN_PER_CLASS} "
                "in each class. Add more, or go on with a score that is then too high",
                [NO_GROUPS],
            )
    if too_few:
        names = some(each.name for each in too_few)
        manifest.notices.append(
            f"No groups come from {names}: there would be too few to split. The score says "
            "nothing about new values there."
        )
    _check_supplied_split([each for each in used if not each.is_named], manifest)
    # With one image for each patient nothing is joined, but the paths are still kept private.
    return used or [each for each in candidates if each.is_named and each.count > 1][:1]


def _can_split(values: Values, labels: Mapping[str, Labels], needed: int = MIN_PER_CLASS) -> bool:
    """Whether a typical class has a group for each split. A class's other name has not."""
    of_class: dict[str, set[str]] = defaultdict(set)
    for path, own in labels.items():
        for name in own:
            if len(groups := of_class[name]) < needed:
                groups.add(values.get(path, path))
    sizes = [len(groups) for groups in of_class.values()] or [len(set(values.values()))]
    return median_low(sizes) >= needed


def _in_both(candidate: Candidate, manifest: Manifest) -> int:
    """How many training images share their value with an image that the source holds out."""
    training = manifest.labels_in(SplitName.TRAIN)
    held_out = set(map(candidate.values.get, manifest.labels.keys() - training.keys())) - {None}
    return sum(candidate.values.get(path) in held_out for path in training)


def _check_supplied_split(candidates: list[Candidate], manifest: Manifest) -> None:
    """The split drops training images of a held-out group, which a mere guess must not cause."""
    for each in candidates if manifest.splits else ():
        lost, training = _in_both(each, manifest), manifest.labels_in(SplitName.TRAIN)
        if lost > len(training) / 4:
            raise QuestionError(
                f"The values of {each.name} look like groups, but the supplied split divides "
                f"them. If they are, its score is too high, unless {lost:,} of "
                f"{len(training):,} training images are left out",
                [each.choice, NO_GROUPS],
            )


def _joined(finer: Values, coarser: Values) -> Values:
    """Images are in one group if either says so. It takes its name from the coarser."""
    if not finer:
        return coarser
    names = sorted(
        {(0, name) for name in coarser.values()} | {(1, name) for name in finer.values()}
    )
    number = {name: at for at, name in enumerate(names)}
    links = {
        (number[0, coarser[path]], number[1, finer[path]]) for path in finer.keys() & coarser.keys()
    }
    ids = cluster_ids(len(names), links)
    own = {path: (1, name) for path, name in finer.items()} | {
        p: (0, n) for p, n in coarser.items()
    }
    return {path: names[ids[number[name]]][1] for path, name in own.items()}


def _by_pattern(images: list[str], pattern: str) -> Candidate:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise ScenepipeError(f"data.group_pattern is no regular expression: {error}.") from None
    matches = {path: match for path in images if (match := search(path))}
    if len(matches) < len(images) / 2:
        example = next(path for path in images if path not in matches)
        raise ScenepipeError(
            f"data.group_pattern finds nothing in most paths, such as {example}. Put the group's "
            r"name in parentheses, as in '(patient\d+)_', or set it to none."
        )
    values = {path: "/".join(match.groups("")) or match[0] for path, match in matches.items()}
    return Candidate("data.group_pattern", values)


def _columns(tables: list[Table], reading: Reading) -> Iterator[Candidate]:
    """A column of one name is one candidate, whichever tables have it."""
    columns: dict[str, Values] = defaultdict(dict)
    for table in tables:
        declared = headers.declared(table.columns, reading.group_column)
        others = {*table.flags, table.split_column, *table.label_columns}
        for name, cells in table.columns.items():
            if name == declared or (headers.is_called(name, headers.GROUP) and name not in others):
                columns[name] |= table.by_image(map(composed, cells))
            elif reading.group_column == AUTO and name not in others and _may_be_group(table, name):
                rows = zip(table.images, cells, strict=True)
                columns[name] |= {image: cell for image, cell in rows if image and cell}
    for name, values in columns.items():
        is_id = len(words(name)) > 1 and words(name)[-1] == "id"
        yield Candidate(name, values, headers.is_called(name, headers.GROUP), is_id)


def _may_be_group(table: Table, column: str) -> bool:
    other_roles = headers.LABEL + headers.RATER + headers.GEOMETRY + headers.QUANTITY
    return not headers.is_called(column, other_roles) and not table.has_fractions(column)


def _tags(tags: Mapping[str, Mapping[str, str]]) -> Iterator[Candidate]:
    for name in sorted({name for own in tags.values() for name in own}):
        values = {path: own[name] for path, own in tags.items() if name in own}
        yield Candidate(name, values, is_named=name == "PatientID", is_id=True)


def _subfolders(images: list[str], manifest: Manifest, class_level: int) -> list[Candidate]:
    """One for each level of folders but that of the classes."""
    folders, parents = list(map(parent, images)), manifest.class_parents
    names = {folder: manifest.levels(folder) for folder in set(folders) if folder}
    for own_names in names.values() if parents else ():
        del own_names[class_level - 1 : class_level]
    levels = []
    for level in range(min(8, max(map(len, names.values()), default=0))):
        own = {folder: each[level] for folder, each in names.items() if each[level:]}
        if len(set(own.values())) > 1:
            values = {
                path: own[folder]
                for path, folder in zip(images, folders, strict=True)
                if folder in own
            }
            above = {f: f.rpartition(own[f])[0] for f in own}
            levels.append(_scoped(f"sub-folder {level + 1}", values, above, manifest))
    # The same people may occur in every class, and then predict no label.
    if parents and not any(predicts_labels(each.values, manifest.labels) for each in levels):
        for each in [one for one in levels if _can_split(one.values, manifest.labels, MIN_UNSURE)][
            :1
        ]:
            each.is_id = True
    return levels


def _file_names(images: list[str], manifest: Manifest) -> Iterator[Candidate]:
    """Names such as PATIENT_VISIT_FRAME, without their last part, their last two, and so on."""
    if not any(FRAME.fullmatch(stem(basename(path))) for path in images[:: 1 + len(images) // 50]):
        return
    values = {path: stem(basename(path)) for path in images if ".rf." not in path}
    folders = {folder: folder for folder in map(parent, images)}
    for name in ("file name", "file name 2", "file name 3"):
        cuts = {value: FRAME.fullmatch(value) for value in set(values.values())}
        matches = {path: match for path, value in values.items() if (match := cuts[value])}
        ends = {path: match[2] for path, match in matches.items()}
        if name == "file name" and all(map(WORD_AND_NUMBER.fullmatch, set(ends.values()))):
            yield Candidate("end of file name", ends)  # As in slice3_patient7.
        values = {path: match[1] for path, match in matches.items()}
        # Where the frames do not start again in each group, only a serial number marks one.
        restart = len(set(ends.values())) <= len(ends) / 2
        named = {path: own for path, own in manifest.labels.items() if path in values}
        are_serials = sum(map(bool, map(SERIAL.match, values.values()))) > 0.9 * len(values)
        if are_serials or (restart and _can_split(values, named, MIN_UNSURE)):
            yield _scoped(name, values, folders, manifest)


def _scoped(name: str, values: Values, folders: Values, manifest: Manifest) -> Candidate:
    """Bare numbers that start again in each class folder are different groups."""
    restart = manifest.class_parents and all(map(COUNTER.fullmatch, values.values()))
    if restart and not predicts_labels(values, manifest.labels):
        values = {path: f"{folders[parent(path)]}/{value}" for path, value in values.items()}
    return Candidate(name, values)


def _roboflow(images: list[str], manifest: Manifest) -> Values:
    """Images of two classes can have had one name, such as 1.jpg."""
    values = {
        path: "/".join([*manifest.labels.get(path, ()), match[1]])
        for path in images
        if ".rf." in path and (match := ROBOFLOW.fullmatch(basename(path)))
    }
    sizes = Counter(values.values())
    return {path: value for path, value in values.items() if sizes[value] > 1}
