"""Samples the frames of a video, through OpenCV's FFmpeg."""

import os
from collections.abc import Iterator
from io import BufferedIOBase

from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import Pixels

# FFmpeg goes by content, and would follow a playlist to other files or to the network.
CONTAINERS = "mov,avi,matroska,mpeg,mpegvideo,mpegts,asf,flv,ogg"
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = f"format_whitelist;{CONTAINERS}"
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Quiet: we say what is wrong.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")

import cv2  # noqa: E402

ROUNDING = 0.001  # Many containers keep times in milliseconds.
# A header's length is an estimate, and may be that of the sound.
MISSING_SECONDS, MISSING_SHARE = 1, 0.1


def sampled_frames(file: BufferedIOBase, every: float) -> Iterator[tuple[float, Pixels]]:
    """The time in seconds and the upright RGB pixels of the first frame of each step.

    It takes an open file, because OpenCV reads some names as URLs or as patterns of names. If the
    video is damaged, PictureError follows the frames that could be read.
    """
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        time, last_step = None, None
        while capture.grab():
            time = max(0.0, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            step = (time + ROUNDING) // every if every else None
            if step is None or step != last_step:
                decoded, frame = capture.retrieve()
                if not decoded:
                    break
                last_step = step
                yield round(time, 3), cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        _check_whole(capture, time)
    finally:
        capture.release()


def _check_whole(capture: cv2.VideoCapture, last_time: float | None) -> None:
    if last_time is None:
        raise PictureError(
            "not a video that OpenCV can read. If it plays elsewhere, convert it to H.264 in MP4"
        )
    frames, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    length = (frames - 1) / rate if rate > 0 else 0
    if length - last_time > max(MISSING_SECONDS, MISSING_SHARE * length):
        raise PictureError(
            f"damaged or cut short: only {last_time:.1f} of its {length:.1f} seconds can be read"
        )
