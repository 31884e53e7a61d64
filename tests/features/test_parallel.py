import pytest

from scenepipe.core import parallel


@pytest.mark.parametrize(
    ("asked", "ranks", "cores"),
    [("", 1, 8), ("3", 1, 3), ("3,2", 1, 3), ("64", 1, 8), ("0", 1, 8), ("all", 1, 8), ("6", 2, 4)],
)
def test_omp_num_threads_limits_the_share_of_the_cores(monkeypatch, asked, ranks, cores):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert parallel.cores.__wrapped__() == cores
