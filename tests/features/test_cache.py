import os
import shutil
import signal
import sqlite3
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.core.errors import ScenepipeError
from scenepipe.images.preprocessing import Preprocessing
from tests.drawing import contents, encoded, shape, write, write_shapes
from tests.project import PREPARE


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCENEPIPE_CACHE", str(tmp_path / "cache"))
    return Cache(tmp_path, CacheParams(limit_gb=0.002))


def value(number):
    return b"%04d" % number * 1000


def computed(cache, numbers, recipe="recipe"):
    """Fetch values, check them, and say which were not in the cache."""
    missing = []
    values = cache.fetch(
        recipe, numbers, str, lambda rest: missing.extend(rest) or map(value, rest)
    )
    assert values == list(map(value, numbers))
    return missing


def test_only_what_is_new_is_computed(cache):
    assert computed(cache, [1, 2, 2]) == [1, 2]
    assert computed(cache, [3, 2, 1]) == [3]
    assert computed(cache, [1], recipe="another") == [1]


def test_a_damaged_entry_or_file_and_a_deleted_cache_are_misses(cache):
    computed(cache, [1, 2])
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE contents SET value = ? WHERE value = ?", [value(9), value(2)])
    assert computed(cache, [1, 2]) == [2]
    cache.path.write_bytes(b"rubbish" * 5000)
    assert computed(cache, [1, 2]) == [1, 2]
    assert computed(cache, [1, 2]) == []
    shutil.rmtree(cache.path.parent)
    assert computed(cache, [1, 2]) == [1, 2]
    assert computed(cache, [1, 2]) == []


def test_a_cache_that_cannot_be_made_is_done_without(cache, capsys):
    cache.path.parent.write_text("a file is in the way")
    assert computed(cache, [1]) == computed(cache, [1]) == [1]
    assert capsys.readouterr().err.count("not cached") == 1


def test_the_oldest_entries_make_room(cache):
    for start in range(0, 1000, 100):
        computed(cache, range(start, start + 100))
    assert cache.path.stat().st_size <= 2_000_000
    assert computed(cache, [0, 999]) == [0]


def cache_of(project, limit_gb):
    project.mkdir(exist_ok=True)
    return Cache(project, CacheParams(limit_gb=limit_gb))


@pytest.mark.parametrize("limit_gb", [0, 1e-9, 0.0002])
def test_a_small_limit_leaves_other_projects_their_entries(cache, tmp_path, limit_gb):
    computed(cache, range(100))
    small = cache_of(tmp_path / "small", limit_gb)
    for start in range(50, 1000, 50):
        computed(small, range(start, start + 50))
    assert computed(cache, range(100)) == []
    assert len(computed(small, range(100, 1000))) >= 850


def test_an_entry_that_a_larger_project_uses_outlives_the_small_one_that_made_it(cache, tmp_path):
    small = cache_of(tmp_path / "small", 0.0005)
    computed(small, [1, 2])
    assert computed(cache, [1]) == []
    computed(small, range(100, 300))
    assert computed(cache, [1, 2]) == [2]


def test_a_lowered_limit_frees_the_projects_own_space(cache, tmp_path):
    computed(cache_of(tmp_path / "mine", 1), range(1000))
    computed(cache_of(tmp_path / "mine", 0.001), [1000])
    assert cache.path.stat().st_size <= 1_000_000


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 600)), min_size=1, max_size=6))
def test_all_projects_together_stay_within_the_largest_limit(tmp_path_factory, runs):
    folder = tmp_path_factory.mktemp("shared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCENEPIPE_CACHE", str(folder))
        caches = [cache_of(folder / f"{n}", gb) for n, gb in enumerate((0.0004, 0.001, 0.001))]
    for project, start in runs:
        computed(caches[project], range(start, start + 120))
        assert caches[0].path.stat().st_size <= 1_000_000
    with closing(sqlite3.connect(caches[0].path)) as database:
        sums = "SELECT total(used), (SELECT total(size) FROM entries) FROM projects"
        counted, held = database.execute(sums).fetchone()
    assert counted == held > 0


def test_a_value_past_the_limit_pushes_nothing_out(cache):
    computed(cache, [1])
    assert cache.fetch_one("large", lambda: bytes(3_000_000)) == bytes(3_000_000)
    assert computed(cache, [1]) == []


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_locked_cache_is_waited_for_once_and_used_again_later(cache, monkeypatch, capsys, lock):
    computed(cache, [1])
    waits, connect = [], sqlite3.connect

    def impatient(path, timeout):
        if timeout:
            waits.append(timeout)
        return connect(path, timeout=0)

    with closing(connect(cache.path)) as holder:
        holder.execute(f"BEGIN {lock}")
        monkeypatch.setattr(sqlite3, "connect", impatient)
        assert computed(cache, [2]) == [2]
        assert 0 < sum(waits) < 10
        waits.clear()
        assert computed(cache, [3]) + computed(cache, [4]) == [3, 4]
        assert waits == []
    assert capsys.readouterr().err.count("is locked") == 1
    assert computed(cache, [1, 2]) == [2]
    assert computed(cache, [1, 2]) == []
    assert waits


def hammer(cache):
    return sum(len(computed(cache, range(n, n + 5))) for n in range(200))


def test_two_runs_share_it_at_once(cache):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert sum(pool.map(hammer, [cache, cache])) >= 204
    assert computed(cache, range(204)) == []


@pytest.fixture
def decoded(monkeypatch):
    """Counts the images that reach the backbone."""
    calls, original = [], Preprocessing.__call__
    monkeypatch.setattr(Preprocessing, "__call__", lambda *args: calls.append(1) or original(*args))
    return calls


@pytest.mark.slow
@pytest.mark.usefixtures("cache")
def test_changed_data_costs_only_the_new_images_and_equals_a_cold_run(project, photos, decoded):
    write_shapes(photos)
    project.stages(*PREPARE)
    first = np.load(project / "data/03_model_input/test.npy")
    decoded.clear()

    write(photos, "train/disc/new.jpg", encoded(shape("disc", "new")))
    (photos / "train/disc/disc0.jpg").unlink()
    (photos / "train/disc/disc1.jpg").rename(photos / "train/disc/renamed.jpg")
    (photos / "train/disc/disc2.jpg").rename(photos / "train/square/relabelled.jpg")
    project.set(split__seed=1)
    warm = contents(project.stages(*PREPARE) / "data")
    assert len(decoded) == 1

    shutil.rmtree(os.environ["SCENEPIPE_CACHE"])
    assert contents(project.stages(*PREPARE) / "data") == warm

    # An image's features do not depend on the images that it is run with.
    shutil.rmtree(os.environ["SCENEPIPE_CACHE"])
    shutil.rmtree(photos / "test/disc")
    fewer = np.load(project.stages(*PREPARE) / "data/03_model_input/test.npy")
    assert {row.tobytes() for row in fewer} < {row.tobytes() for row in first}

    decoded.clear()
    project.set(model__resize="crop")
    project.stages("featurize")
    assert len(decoded) == 57 + 14 + 15


@pytest.mark.slow
@pytest.mark.usefixtures("cache")
def test_a_killed_featurize_goes_on_where_it_stopped(project, photos, decoded):
    write_shapes(photos, test=150)
    project.stages("build_annotations", "split")
    with project.start(sys.executable, "-m", "stages.featurize") as process:
        next(line for line in process.stdout if "Validation: 100%" in line)
        process.send_signal(signal.SIGKILL)
    assert not (project / "data/03_model_input/test.npy").exists()
    project.stages("featurize")
    assert 0 < len(decoded) <= 450 + 15


@pytest.mark.slow
@pytest.mark.usefixtures("cache")
def test_an_image_that_changed_after_listing_never_enters_the_cache(project, photos):
    write_shapes(photos)
    project.set(model__name="simple_cnn")
    project.stages("build_annotations", "split")
    write(photos, "test/disc/disc0.jpg")
    with pytest.raises(ScenepipeError, match=r"disc0\.jpg .* has changed"):
        project.stages("featurize")
