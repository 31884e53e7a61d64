"""Samples the frames of a video, through OpenCV's FFmpeg."""

import os
import re
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import Pixels

# FFmpeg goes by content, and would follow a playlist to other files or to the network.
CONTAINERS = "mov,avi,matroska,mpeg,mpegvideo,mpegts,asf,flv,ogg"
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = f"format_whitelist;{CONTAINERS}"
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Quiet: we say what is wrong.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
# By default OpenCV gives up after 4,096 packets without a frame, which is two minutes of sound.
os.environ.setdefault("OPENCV_FFMPEG_READ_ATTEMPTS", "1000000")

import cv2  # noqa: E402

RETRIES = 1000  # Each takes in one more frame.
ROUNDING = 0.001  # Many containers keep times in milliseconds.
MISSING_SECONDS, MISSING_SHARE = 1, 0.1  # A header's length is an estimate.


def sampled_frames(file: BufferedIOBase, every: float) -> Iterator[tuple[float, Pixels]]:
    """The time in seconds and the upright RGB pixels of the first frame of each step.

    It takes an open file, because OpenCV reads some names as URLs or as patterns of names. If the
    video is damaged, PictureError follows the frames that could be read.
    """
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        time, last_step = None, None
        for time in _grabbed_times(capture):
            step = (time + ROUNDING) // every if every else None
            if step is None or step != last_step:
                decoded, frame = capture.retrieve()
                if not decoded:
                    break
                last_step = step
                yield round(time, 3), cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        _check_whole(file, capture, time)
    finally:
        capture.release()


def _grabbed_times(capture: cv2.VideoCapture) -> Iterator[float]:
    """From the first frame on. In an AVI with B-frames, times lag, and the last ones are 0."""
    rate, start, time = capture.get(cv2.CAP_PROP_FPS), None, 0.0
    while capture.grab():
        stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if start is None:
            start = max(0.0, stamp)
        elif stamp - start > time:
            time = stamp - start
        elif rate > 0:
            time += 1 / rate
        yield time


def _check_whole(file: BufferedIOBase, capture: cv2.VideoCapture, last_time: float | None) -> None:
    if last_time is None:
        raise PictureError(
            "not a video that OpenCV can read. If it plays elsewhere, convert it to H.264 in MP4"
        )
    frames, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    length = (frames - 1) / rate if rate > 0 else 0
    if length - last_time <= max(MISSING_SECONDS, MISSING_SHARE * length):
        return
    # The header's length may be that of the sound, or of the video before it was trimmed. So it
    # also takes evidence from the file's bytes.
    if _goes_on(file, capture) or _declared_size(file) > file.seek(0, os.SEEK_END):
        raise PictureError(
            f"damaged or cut short: only {last_time:.1f} of its {length:.1f} seconds can be read"
        )


def _goes_on(file: BufferedIOBase, capture: cv2.VideoCapture) -> bool:
    """A damaged frame looks like the end, but after the end nothing more is read."""
    position = file.tell()
    return any(capture.grab() or file.tell() != position for _ in range(RETRIES))


def _declared_size(file: BufferedIOBase) -> int:
    """The bytes that the file's top-level parts claim, as far as they claim any."""
    end, position = file.seek(0, os.SEEK_END), 0
    while position < end:
        file.seek(position)
        if not (size := _part_size(file.read(1024))):
            break
        position += size
    return position


def _part_size(header: bytes) -> int:
    """Zero if it declares none, as in a container that is made for streaming."""
    if header.startswith(b"RIFF"):  # AVI
        return 8 + int.from_bytes(header[4:8], "little")
    if flv := re.match(rb"FLV.*?filesize\0(.{8})", header, re.DOTALL):
        return int(np.nan_to_num(np.frombuffer(flv[1], ">f8")[0]).clip(0))
    if re.match(rb"(\x1a\x45\xdf\xa3|\x18\x53\x80\x67)[^\0]", header):  # Matroska
        width = 9 - header[4].bit_length()  # Leading zeros say how many bytes the number has.
        return 4 + width + int.from_bytes(header[4 : 4 + width]) % 2 ** (7 * width)
    if re.match(rb"\0.{3}[a-z]{4}|.{4}mdat", header, re.DOTALL):  # MP4
        size = int.from_bytes(header[:4])
        return int.from_bytes(header[8:16]) if size == 1 else size
    return 0
