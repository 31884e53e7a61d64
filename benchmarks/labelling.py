"""What few labels from the review page are worth, and how fast the page answers."""

import io
import os
import random
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

from PIL import Image

from benchmarks.data import Data, jpeg
from benchmarks.harness import Project, Result, Rows
from benchmarks.page import Layout, cell
from benchmarks.reviewer import Reviewer, Tile, reviewing
from scenepipe.project import pipeline

POOL, COUNTS, SEEDS = 2000, (20, 100), 3
SETS = {  # Where the pools and the test images come from, and how many of those.
    "Intel": ("intel/seg_train", "intel/seg_test", 3000),
    "EuroSAT": ("eurosat/train", "eurosat/test", 1000),
}
STAGES = ("split", "featurize", "cross_validate", "train", "predict")
MANY, ACCEPTED = 100_000, 20_000
SCREENS: dict[str, Callable[[Reviewer], list[Tile]]] = {
    "chosen": lambda page: page.screen("active"),
    "at random": lambda page: page.screen("unlabelled", 10) + page.screen("drawn", 2),
}


def _copy_unlabelled(folder: Path, count: int, seed: int, to: Path) -> dict[str, str]:
    """Each copy's true class, by its path in the source."""
    photos, truth = sorted(folder.glob("*/*.jpg")), {}
    to.mkdir(parents=True)
    for number, photo in enumerate(random.Random(seed).sample(photos, min(count, len(photos)))):
        shutil.copy(photo, to / f"{number}.jpg")
        truth[f"{to.name}/{number}.jpg"] = photo.parent.name
    return truth


def _empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def _answer(project: Project, truth: dict[str, str]) -> Iterator[tuple[str, int, bytes, float]]:
    """For each way and count: corrections.csv, and how right the page is about the other photos."""
    with reviewing(project) as page:
        page.all_encoded()
        for way, next_screen in SCREENS.items():
            steps, given = [], 0
            while given < max(COUNTS):
                tiles = next_screen(page)
                steps.append(page.label(tiles, lambda tile: truth[tile["path"]]))
                given += sum(not tile["random"] for tile in tiles)
                if given in COUNTS:
                    others = page.screen("unlabelled", 1000)
                    right = mean(tile["suggestion"] == [truth[tile["path"]]] for tile in others)
                    yield way, given, (project.root / "corrections.csv").read_bytes(), right
            for step in reversed(steps):
                page.ask("undo", step=step)


def _run_stages(project: Project, *names: str) -> None:
    """In this process: two dozen small runs would spend most of their time on imports."""
    with patch.dict(os.environ, project.environment):
        for name in names:
            with redirect_stdout(io.StringIO()):
                pipeline.STAGES[name](project.root)


def _one_pool(data: Data, title: str, seed: int) -> Iterator[tuple[str, str, float]]:
    train, test, tested = SETS[title]
    source, cache = _empty(data.work / "labelling-photos"), data.work / "labelling-cache"
    truth = _copy_unlabelled(data.root / train, POOL, seed, source / "pool")
    project = Project(data.work / "labelling", source, cache=cache, data__labels="none")
    answered = list(_answer(project, truth))

    # The images without a label have no say in training, and would only cost time.
    decided = b"".join(corrections for _, _, corrections, _ in answered).decode()
    for path in truth:
        if path not in decided:
            (source / path).unlink()
    # Only now does the test set arrive, and without its labels.
    unseen = _copy_unlabelled(data.root / test, tested, 0, source / "unseen")
    _run_stages(project, "build_annotations")
    for way, count, corrections, page_right in answered:
        (project.root / "corrections.csv").write_bytes(corrections)
        _run_stages(project, *STAGES)
        rows = project.table("data/05_model_output/predictions.csv")
        answers = {row["file_path"]: row["predicted"] for row in rows}
        yield way, f"model_{count}", mean(answers.get(path) == unseen[path] for path in unseen)
        yield way, f"page_{count}", page_right


def labelling(data: Data) -> Rows:
    for title in SETS:
        scores = defaultdict(list)
        for seed in range(SEEDS):
            for way, name, score in _one_pool(data, title, seed):
                scores[way, name].append(score)
        for (way, name), each in scores.items():
            summary = {name: mean(each), f"{name}_low": min(each), f"{name}_high": max(each)}
            yield "labelling", f"{title}, {way}", summary


def _tiles(data: Data) -> Iterator[tuple[str, Image.Image]]:
    """Each photo cut into nine small images."""
    photos = data.photos("seg_train")
    for photo in random.Random(0).sample(photos, len(photos)):
        with Image.open(photo) as image:
            square = image.resize((150, 150))
        for x, y in product((0, 50, 100), repeat=2):
            yield photo.parent.name, square.crop((x, y, x + 50, y + 50))


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _latencies(page: Reviewer, truth: dict[str, str]) -> Result:
    """Five screens, with each image decided alone and followed by the page's usual requests."""
    saves, updates, screens = [], [], []
    for _ in range(5):
        tiles = page.screen("active")
        ids = [tile["id"] for tile in tiles]
        for tile in tiles:
            saves.append(_seconds(partial(page.label, [tile], lambda t: truth[t["path"]])))
            update = (partial(page.ask, "overview"), partial(page.ask, "tiles", ids=ids))
            updates.append(sum(map(_seconds, update)))
        for view in ("active", "suggested"):
            page.label(page.screen("drawn", 1), lambda t: truth[t["path"]])  # So it fits anew.
            screens.append(_seconds(partial(page.screen, view)))
    timings = {"save": saves, "update": updates, "screen": screens}
    return {name: median(each) for name, each in timings.items()} | {
        f"{name}_most": max(each) for name, each in timings.items()
    }


def review_speed(data: Data) -> Rows:
    source = _empty(data.work / "review-photos")
    truth = _copy_unlabelled(data.intel / "seg_train", POOL, 0, source / "pool")
    with reviewing(Project(data.work / "review", source)) as page:
        start = {"first": page.first_screen(), "all": page.all_encoded()}
        yield "review_speed", f"{POOL:,} photos", start | _latencies(page, truth)

    _empty(source).mkdir()
    truth = {}
    for number, (class_name, image) in enumerate(islice(_tiles(data), MANY)):
        (source / f"{number}.jpg").write_bytes(jpeg(image))
        truth[f"{number}.jpg"] = class_name
    # The backbone's features are as wide at any size, and this one takes a minute and not six.
    with reviewing(Project(data.work / "review", source, model__image_size=28)) as page:
        start = {"first": page.first_screen(), "all": page.all_encoded()}
        yield "review_speed", f"{MANY:,} small images", start | _latencies(page, truth)
        for _ in range(ACCEPTED // 1000):
            page.label(page.screen("unlabelled", 1000), lambda tile: tile["suggestion"][0])
        yield "review_speed", f"The same, with {ACCEPTED:,} decided", _latencies(page, truth)


def _with_range(name: str) -> Callable[[Result], str]:
    return cell(f"{{{name}:.1%}} ({{{name}_low:.1%}} to {{{name}_high:.1%}})")


def _with_most(name: str) -> Callable[[Result], str]:
    return cell(f"{{{name}:.3f}} s ({{{name}_most:.3f}})")


CASES = labelling, review_speed
TABLES: dict[str, Layout] = {
    "labelling": (
        "labelling",
        "Images",
        [
            *((f"Model, {count} labels", _with_range(f"model_{count}")) for count in COUNTS),
            *((f"Page, {count} labels", cell(f"{{page_{count}:.1%}}")) for count in COUNTS),
        ],
    ),
    "review_speed": (
        "review_speed",
        "Source",
        [
            ("First screen", cell("{first:.1f} s")),
            ("All encoded", cell("{all:.0f} s")),
            ("Saving", _with_most("save")),
            ("New suggestions", _with_most("update")),
            ("Next screen", _with_most("screen")),
        ],
    ),
}
