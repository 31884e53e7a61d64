"""`predict` on videos: a row for each sampled frame."""

import csv
import io
import json
import struct
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import typer
from PIL import Image

from scenepipe.cli.model_commands import Format, predict
from scenepipe.core.errors import PictureError
from scenepipe.inference.video import sampled_frames
from tests.drawing import write, zipped
from tests.releases import FIXTURES

MODEL, IMAGES = FIXTURES / "frozen/model.onnx", FIXTURES / "images"
SHOWN = ["disc", "square", "triangle"]


def film(path, codec="mp4v", seconds=1):
    """Each of the three images for that long, at ten frames a second."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (120, 90))
    for image in sorted(IMAGES.iterdir()):
        for _ in range(10 * seconds):
            writer.write(cv2.resize(cv2.imread(str(image)), (120, 90)))
    writer.release()
    return path


@pytest.fixture
def records(capsys, photos, monkeypatch):
    monkeypatch.chdir(photos)

    def run(*inputs, **options):
        predict(MODEL, list(map(Path, inputs)), Format.json, **options)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG"), ("a.MKV", "XVID"), ("a.webm", "VP80")]
)
def test_each_step_gives_a_row_with_its_time(records, photos, name, codec):
    film(photos / name, codec)
    found = records(name)
    assert [(row["time"], row["predicted"]) for row in found] == list(enumerate(SHOWN))
    assert [row["time"] for row in records(name, every=0.75)] == [0, 0.8, 1.5, 2.3]
    for every in (0, 0.1):
        assert [row["time"] for row in records(name, every=every)] == [n / 10 for n in range(30)]


def test_tables_get_a_time_only_where_there_is_a_video(photos, capsys):
    inputs = [IMAGES / "disc.jpg", film(photos / "a.mp4"), IMAGES / "square.png"]
    predict(MODEL, inputs)
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["time"] for row in rows] == ["", "0.0", "1.0", "2.0", ""]
    predict(MODEL, inputs, Format.table)
    assert "1.00 s  square" in capsys.readouterr().out
    predict(MODEL, inputs[:1])
    assert "time" not in capsys.readouterr().out.splitlines()[0]


def test_videos_in_folders_and_zips_are_read_when_a_step_is_given(records, photos, tmp_path):
    write(photos, "b.jpg")
    film(photos / "a.mp4")
    for source in (photos, zipped(photos, tmp_path / "all.zip")):
        assert len(records(source)) == 1
        assert [row.get("time") for row in records(source, every=2)] == [0, 2, None]


@pytest.mark.parametrize("name", ["%03d.mp4", "concat:a.mp4", "file:a.mp4", "forêt 1.mp4"])
def test_a_name_is_only_a_name(records, photos, name):
    film(photos / "a.mp4", seconds=2)
    film(photos / "plain.mp4").rename(photos / name)
    assert [row["predicted"] for row in records(name)] == SHOWN


def test_a_video_that_was_filmed_upright_is_turned(photos):
    plain = film(photos / "a.mp4").read_bytes()
    matrix = plain.index(b"tkhd") + 44
    quarter_turn = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    turned = plain[:matrix] + quarter_turn + plain[matrix + 36 :]
    [(_, lying)], [(_, upright)] = (sampled_frames(io.BytesIO(data), 9) for data in (plain, turned))
    assert np.array_equal(upright, np.rot90(lying, -1))


def test_frames_are_sorted_as_images(records, photos, tmp_path):
    records(film(photos / "a.mp4"), sort_into=tmp_path / "sorted")
    for time, name in enumerate(SHOWN):
        with Image.open(tmp_path / "sorted" / name / f"a-0000{time}.000s.jpg") as frame:
            assert frame.size == (120, 90)


def test_a_playlist_is_not_followed(photos, capsys, monkeypatch):
    monkeypatch.chdir(photos)
    film(photos / "private.mp4")
    write(photos, "list.mp4", b"ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(typer.Exit):
        predict(MODEL, [Path("list.mp4")])
    assert "list.mp4: not a video" in capsys.readouterr().err


def test_damaged_videos_are_reported_plainly_and_the_rest_go_on(photos):
    whole = film(photos / "whole.avi", "MJPG", seconds=2).read_bytes()
    write(photos, "cut.avi", whole[: len(whole) // 2])
    write(photos, "empty.mp4", b"")
    write(photos, "headless.mp4", film(photos / "headless.mp4").read_bytes()[:2000])
    command = ["scenepipe", "predict", MODEL, ".", "--every", "1", "--format", "json"]
    done = subprocess.run(command, cwd=photos, capture_output=True, text=True)
    paths = [row["file_path"] for row in json.loads(done.stdout)]
    assert (done.returncode, paths.count("./whole.avi")) == (1, 6)
    assert 0 < paths.count("./cut.avi") < 6
    lines = [line for line in done.stderr.splitlines() if line.strip() and "Predicting" not in line]
    assert [line.split(": ")[:2] for line in lines] == [
        ["Error", f"./{name}"] for name in ("cut.avi", "empty.mp4", "headless.mp4")
    ]
    assert "cut short" in lines[0]


def times(data):
    return [time for time, _ in sampled_frames(io.BytesIO(data), 1)]


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("trimmed.mp4", 4), ("b_frames.avi", 5)]
    + [(f"long_sound.{ending}", 3) for ending in ("mkv", "flv", "wmv", "mts", "ogv")],
)
def test_a_sound_video_is_whole_whatever_length_its_header_gives(name, seconds):
    assert times((Path(__file__).parent / "videos" / name).read_bytes()) == list(range(seconds))


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "XVID"), ("a.flv", "FLV1")])
def test_a_file_that_is_smaller_than_it_declares_is_cut_short(photos, name, codec):
    whole = film(photos / name, codec, seconds=2).read_bytes()
    with pytest.raises(PictureError, match="cut short"):
        times(whole[: len(whole) // 2])


def test_an_mp4_of_zeros_from_its_middle_is_damaged(photos):
    whole = film(photos / "a.mp4", seconds=2).read_bytes()
    end = whole.index(b"moov") - 4
    with pytest.raises(PictureError, match="damaged"):
        times(whole[: end // 2].ljust(end, b"\0") + whole[end:])
