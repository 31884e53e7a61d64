import pickle
import re
import struct
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.images.source import UTF8_FLAG, open_source
from tests.drawing import blotches, encoded, generator, write, zipped


class Undeclared(zipfile.ZipInfo):
    """An entry whose name is stored as the given bytes, without the flag for UTF-8."""

    def __init__(self, stored, extra=b""):
        super().__init__(stored.decode("cp437"))
        self.extra = extra

    def _encodeFilenameFlags(self):
        return self.filename.encode("cp437"), self.flag_bits & ~UTF8_FLAG


def zip_of(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        for entry in entries:
            archive.writestr(entry, encoded(blotches(entry.filename)))
    return path


def windows_zip(path, names, code_page):
    return zip_of(path, [Undeclared(name.encode(code_page)) for name in names])


def test_odd_zip_names_are_read_and_nothing_is_extracted(project, tmp_path):
    path = tmp_path / "odd.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("../a/up.jpg", "/a/root.jpg", "b\\windows.jpg", "forXXt/mac.jpg"):
            archive.writestr(zipfile.ZipInfo(name), encoded(blotches(name)))
    path.write_bytes(path.read_bytes().replace(b"forXXt", "forêt".encode()))
    project.set(data__source=str(path))
    assert set(project.placed()) == {"a/up.jpg", "a/root.jpg", "b/windows.jpg", "forêt/mac.jpg"}
    assert not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize(
    ("code_page", "classes"),
    [
        ("cp850", ["forêt", "río"]),
        ("cp866", ["кошки", "собаки"]),
        ("cp932", ["表a", "表b"]),  # The second byte of 表 is a backslash's.
    ],
)
def test_a_code_page_stops_the_stage_until_it_is_named(project, tmp_path, code_page, classes):
    names = [f"{name}/{number}.jpg" for number, name in enumerate(classes)]
    project.set(data__source=str(windows_zip(tmp_path / "windows.zip", names, code_page)))
    with pytest.raises(ScenepipeError, match=r"data\.zip_encoding") as refusal:
        project.placed()
    assert re.search(rf"{code_page} .*: {names[0]}", str(refusal.value))
    project.set(data__zip_encoding=code_page)
    assert project.placed() == {n: ("train", c) for n, c in zip(names, classes, strict=True)}


@given(
    st.lists(st.text("表ソ能猫犬ab", min_size=1, max_size=4), min_size=1, max_size=4, unique=True)
)
def test_names_come_back_as_written_also_in_a_worker(tmp_path_factory, folders):
    names = sorted(f"{folder}/0.jpg" for folder in folders)
    path = windows_zip(tmp_path_factory.mktemp("zip") / "windows.zip", names, "cp932")
    assert pickle.loads(pickle.dumps(open_source(path, "cp932"))).files == names


def test_names_that_the_zip_declares_need_no_code_page(tmp_path):
    stored = "кошки/0.jpg".encode("cp866")
    field = struct.pack("<BI", 1, zlib.crc32(stored)) + "кошки/0.jpg".encode()
    entries = [
        Undeclared(stored, struct.pack("<HH", 0x7075, len(field)) + field),
        zipfile.ZipInfo("犬/0.jpg"),
        Undeclared(b"__MACOSX/" + stored),
    ]
    path = zip_of(tmp_path / "declared.zip", entries)
    for encoding in ("utf-8", "cp850", None):
        source = open_source(path, encoding)
        assert (source.files, source.notice) == (["кошки/0.jpg", "犬/0.jpg"], "")


def test_where_names_are_no_labels_every_file_is_read_with_a_notice(tmp_path):
    source = open_source(windows_zip(tmp_path / "windows.zip", ["猫.jpg", "犬.jpg"], "cp932"))
    assert len({source.read(path) for path in source.files}) == 2
    assert "Windows code page" in source.notice


@pytest.mark.parametrize("name", ["japanese", "utf-16", "hex", ""])
def test_an_unknown_code_page_is_refused(project, name):
    project.set(data__zip_encoding=name)
    with pytest.raises(ScenepipeError, match=r"data\.zip_encoding is .* such as cp850"):
        project.placed()


def test_threads_read_every_file_of_a_zip(tmp_path):
    files = {f"写真/{number}.jpg": generator(number).bytes(300) for number in range(5000)}
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.extra = struct.pack("<HHBI", 0x5455, 5, 1, 0)  # A time, as `zip -r` adds.
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    source, interval = open_source(tmp_path / "photos.zip"), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(source.read, files)) == list(files.values())
    finally:
        sys.setswitchinterval(interval)


def test_folders_nest_deeper_than_python_recurses(tmp_path):
    folders = [tmp_path]
    for _ in range(sys.getrecursionlimit() + 10):
        folders.append(folders[-1] / "d")
        folders[-1].mkdir()
    file = folders[-1] / "0.jpg"
    file.write_bytes(b"deep")
    try:
        source = open_source(tmp_path)
        assert [source.read(path) for path in source.files] == [b"deep"]
    finally:  # pytest's own clean-up recurses.
        file.unlink()
        for folder in reversed(folders[1:]):
            folder.rmdir()


def test_folders_without_a_listed_file_are_empty(photos):
    for path in ("cats/2023/0.jpg", "birds/.DS_Store"):
        write(photos, path)
    for folder in ("cats/2024", "dogs/2023", ".git/objects"):
        (photos / folder).mkdir(parents=True)
    for location in (photos, zipped(photos, photos.with_suffix(".zip"))):
        source = open_source(location)
        assert source.files == ["cats/2023/0.jpg"]
        assert source.empty_folders() == ["birds", "cats/2024", "dogs", "dogs/2023"]
