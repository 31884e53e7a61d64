"""Large images, small machines, and input past a limit."""

import struct
import sys
import threading
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile

from scenepipe.core.errors import ScenepipeError
from scenepipe.images import memory
from scenepipe.images.decoding import decode, with_decoded
from scenepipe.images.intensity import Decoding
from scenepipe.images.preprocessing import Preprocessing
from tests.drawing import blotches, contents, encoded, write
from tests.labels.test_inspection import IMAGE, good_images

pytestmark = pytest.mark.slow

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")


def png_claiming(width, height):
    data = bytearray(encoded(IMAGE, "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def capped(project, kilobytes=900_000, **options):
    """build_annotations with under a gigabyte to write to."""
    command = f"ulimit -d {kilobytes} && exec python -m stages.build_annotations"
    return project.run(
        "sh", "-c", command, OPENBLAS_NUM_THREADS="1", LOKY_MAX_CPU_COUNT="2", **options
    )


@on_linux
def test_input_past_a_limit_is_refused_within_a_memory_cap(project, photos):
    good_images(photos, 80)
    write(photos, "a/wide.png", png_claiming(20_000, 20_000))
    write(photos, "a/wider.png", png_claiming(200_000, 200_000))
    with (photos / "a/huge.jpg").open("wb") as file:
        file.truncate(5_000_000_000)
    assert "Warning" not in capped(project)
    reasons = [row["reason"] for row in project.table("data/02_intermediate/skipped.csv")]
    assert [r.partition(":")[0] for r in reasons] == ["file too large", *["too many pixels"] * 2]

    bomb = photos.with_name("bomb.zip")
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a/zeros.jpg", bytes(1_100_000_000))
    project.set(data__source=str(bomb))
    assert "expands from" in capped(project, fails=True)

    data = bytearray(bomb.read_bytes())  # The same zip, claiming to be small.
    size = data.rindex(b"PK\x01\x02") + 24
    data[size : size + 4] = struct.pack("<I", 1000)
    bomb.write_bytes(data)
    assert "damaged in the zip" in capped(project, fails=True)


def flat_png(side, red):
    """A large RGB file, made without holding its pixels."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    packer, row = zlib.compressobj(1), b"\0" + bytes([red, 0, 0]) * side
    pixels = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


@on_linux
def test_large_images_pass_where_only_one_fits_and_a_shortage_is_not_damage(project, photos):
    good_images(photos, 4)
    for name, red in (("a/large.png", 0), ("b/large.png", 255)):
        write(photos, name, flat_png(12_000, red))  # 576 MB of pixels each.
    assert "large.png: out of memory" in capped(project, 600_000, fails=True)
    assert "Images: 6 train" in capped(project, 1_200_000)


def test_threads_wait_for_room(monkeypatch):
    one = IMAGE.width * IMAGE.height * memory.BYTES_PER_PIXEL
    monkeypatch.setattr(memory, "BUDGET", 2 * one)
    monkeypatch.setattr(memory, "_BUDGET", memory._Budget())
    pair, inside, most = threading.Barrier(2, timeout=60), set(), []

    def use(viewed):
        inside.add(id(viewed))
        pair.wait()
        most.append(len(inside))
        pair.wait()
        inside.remove(id(viewed))

    data = encoded(IMAGE, "PNG")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: with_decoded(data, 16, Decoding(), use), range(40)))
    assert max(most) == 2


def test_worker_processes_leave_large_images_to_the_main_one(project, photos, monkeypatch):
    good_images(photos, 6)
    write(photos, "a/large.png", encoded(blotches("large", (500, 500)), "PNG"))
    expected = contents(project.stages("build_annotations") / "data")

    decoded_here = []

    def spy(data, *rest):
        decoded_here.append(data)
        return with_decoded(data, *rest)

    monkeypatch.setenv("SCENEPIPE_CACHE", str(project / "empty-cache"))
    monkeypatch.setattr("scenepipe.data.inspection.MANY_FILES", 1)
    monkeypatch.setattr("scenepipe.data.inspection.cores", lambda: 2)
    monkeypatch.setattr("scenepipe.data.inspection.BUDGET", 1_000_000)
    monkeypatch.setattr("scenepipe.data.inspection.with_decoded", spy)
    assert contents(project.stages("build_annotations") / "data") == expected
    assert decoded_here == [(photos / "a/large.png").read_bytes()]


@pytest.mark.parametrize("resize", ["squash", "pad", "crop"])
def test_a_large_image_is_not_kept_whole_and_the_model_sees_the_same(resize, monkeypatch):
    data, preprocess = (
        encoded(blotches("large", (900, 600)), "PNG"),
        Preprocessing(28, resize, "bicubic"),
    )
    expected = preprocess(data)
    monkeypatch.setattr("scenepipe.images.decoding.LARGE", 100_000)
    assert decode(data, 50, Decoding()).size == (150, 100)
    assert preprocess.decode(data).size == (28, 28)
    assert np.array_equal(preprocess.fit(preprocess.decode(data)), expected)


EACH_CAP = """
import resource, sys, psutil
from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import decode
from scenepipe.images.intensity import Decoding

for path in sys.argv[1:]:
    data = open(path, "rb").read()
    for megabytes in (2, 6, 12, 20, 30, 45, 400):
        cap = psutil.Process().memory_info().data + megabytes * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
        try:
            outcome = decode(data, 1000, Decoding()).mode
        except PictureError as error:
            outcome = str(error).partition(":")[0]
        resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
        print(path, outcome, sep="=")
"""


@on_linux
def test_no_codec_calls_a_good_file_damaged_when_memory_is_short(project):
    image = Image.new("RGB", (2000, 2000), "teal")
    files = {
        "jpeg": encoded(image, progressive=True),
        "webp": encoded(image, "WEBP", method=0),
        "lossless.webp": encoded(image, "WEBP", method=0, lossless=True),
        "jp2": encoded(image, "JPEG2000"),
    }
    for name, data in files.items():
        write(project.root, name, data)
    output = project.run(sys.executable, "-c", EACH_CAP, *files, MALLOC_MMAP_THRESHOLD_="65536")
    assert set(output.splitlines()) == {f"{n}={o}" for n in files for o in ("RGB", "out of memory")}


def test_a_decoders_failure_is_never_remembered(project, photos, monkeypatch):
    def fail(_):
        raise OSError("broken data stream when reading image file")

    good_images(photos, 4)
    with monkeypatch.context() as patch:
        patch.setenv("SCENEPIPE_CACHE", str(project / "empty-cache"))
        patch.setattr(ImageFile.ImageFile, "load", fail)
        with pytest.raises(ScenepipeError, match="damaged"):
            project.placed()
    monkeypatch.setenv("SCENEPIPE_CACHE", str(project / "empty-cache"))
    assert len(project.placed()) == 4
