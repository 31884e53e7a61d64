"""A file that we replace appears whole, and keeps its permissions."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from scenepipe.core.files import replacing, write_bytes
from tests.drawing import contents
from tests.project import ROOT


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")

    def interrupted():
        with replacing(tmp_path / "file") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(tmp_path) == {tmp_path / "file": b"old"}


def test_two_writers_at_once_each_write_a_whole_file(tmp_path):
    path = tmp_path / "file"
    with replacing(path) as first:
        first.write(b"first, ")
        first.flush()
        write_bytes(path, b"the second writer's")
        assert path.read_bytes() == b"the second writer's"
        first.write(b"whole")
    assert contents(tmp_path) == {path: b"first, whole"}


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced there")
def test_many_writers_never_mix_or_fail(tmp_path):
    def write_and_read(number):
        write_bytes(tmp_path / "file", bytes([number % 256]) * 20_000)
        data = (tmp_path / "file").read_bytes()
        return len(data), len(set(data))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(300))) == {(20_000, 1)}
    assert os.listdir(tmp_path) == ["file"]


def test_the_next_writer_removes_what_a_killed_one_left(tmp_path):
    script = "import os, pathlib, sys\nfrom scenepipe.core.files import replacing\n"
    script += "with replacing(pathlib.Path(sys.argv[1])):\n    os._exit(0)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "file"], cwd=ROOT, check=True)
    assert len(os.listdir(tmp_path)) == 1
    write_bytes(tmp_path / "file", b"whole")
    assert contents(tmp_path) == {tmp_path / "file": b"whole"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs permission bits")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444])
def test_permissions_stay_and_hold_while_writing(tmp_path, mode):
    path = tmp_path / "file"
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0


def test_a_new_file_is_like_any_other_even_with_the_longest_name(tmp_path):
    write_bytes(tmp_path / ("x" * 255), b"")
    (tmp_path / "plain").touch()
    assert (tmp_path / ("x" * 255)).stat().st_mode == (tmp_path / "plain").stat().st_mode
