import os
import subprocess
import sys

import pytest

from scenepipe.core import parallel
from tests.drawing import write
from tests.project import ROOT


@pytest.mark.parametrize(
    ("asked", "ranks", "cores"),
    [("", 1, 8), ("3", 1, 3), ("3,2", 1, 3), ("64", 1, 8), ("0", 1, 8), ("all", 1, 8), ("6", 2, 4)],
)
def test_omp_num_threads_limits_the_share_of_the_cores(monkeypatch, asked, ranks, cores):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert parallel.cores.__wrapped__() == cores


@pytest.mark.parametrize(
    ("way", "given", "spins"),
    [
        (["-m", "stages.shown"], {}, "1000"),
        (["-m", "stages.shown"], {"GOMP_SPINCOUNT": "7"}, "7"),
        (["-m", "stages.shown"], {"OMP_WAIT_POLICY": "ACTIVE"}, "None"),
        (["-c", "import stages.shown"], {}, "None"),
    ],
)
def test_only_a_stages_own_process_spins_less_and_users_overrule_it(tmp_path, way, given, spins):
    write(tmp_path, "stages/__init__.py", (ROOT / "stages/__init__.py").read_bytes())
    write(tmp_path, "stages/shown.py", b"import os; print(os.environ.get('GOMP_SPINCOUNT'))")
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | given
    output = subprocess.check_output([sys.executable, *way], cwd=tmp_path, env=environment)
    assert output.decode().strip() == spins
