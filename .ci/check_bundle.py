"""Installs a model's bundle in a new environment, and checks its size and its answers.

Arguments: the model, and a zip or folder of images.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from pillow_heif import register_heif_opener

LIMIT_MB = 450
FULL = (sys.executable, "-m", "scenepipe")
OUTSIDE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command: object, folder: Path | None = None) -> bytes:
    """In `folder`, nothing leads back to the checkout."""
    place = {"cwd": folder, "env": OUTSIDE} if folder else {}
    return subprocess.check_output(list(map(str, command)), **place)


def write_rare_formats(folder: Path) -> None:
    """Each of these loads a library that a JPEG does not."""
    register_heif_opener()
    sixteen_bit = np.random.default_rng(0).integers(0, 2**16, (60, 80, 3), np.uint16)
    folder.mkdir()
    imagecodecs.imwrite(folder / "sixteen_bit.png", sixteen_bit)
    imagecodecs.imwrite(folder / "sixteen_bit.tif", sixteen_bit, compression="lzw")
    Image.fromarray((sixteen_bit >> 8).astype(np.uint8)).save(folder / "phone.heic")


def served(small: Path, model: Path, image: Path) -> list[dict]:
    command = [small, "serve", model, "--port", "0"]
    with subprocess.Popen(command, env=OUTSIDE, stdout=subprocess.PIPE, text=True) as server:
        try:
            [url] = re.findall(r"http://\S+", server.stdout.readline())
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for page in ("/", "/docs", "/static/serve.js", "/static/base.css"):
                direct.open(url + page).close()
            return json.load(direct.open(f"{url}/predict", image.read_bytes()))
        finally:
            server.terminate()


def check(model: Path, images: Path, scratch: Path) -> None:
    bundled, programs = scratch / "bundle/model.onnx", scratch / "venv/bin"
    small, rare = programs / "scenepipe", scratch / "rare"
    run(*FULL, "bundle", model, bundled.parent)
    run(sys.executable, "-m", "venv", programs.parent, folder=scratch)
    run(programs / "pip", "install", "--quiet", bundled.parent, folder=scratch)
    megabytes = int(run("du", "-sk", programs.parent).split()[0]) * 1024 / 1e6
    print(f"The environment takes {megabytes:.0f} MB.")
    assert megabytes <= LIMIT_MB

    write_rare_formats(rare)
    inputs = (rare, images, "--format", "json")
    expected = json.loads(run(*FULL, "predict", model, *inputs))
    assert json.loads(run(small, "predict", bundled, *inputs, folder=scratch)) == expected
    first = Path(expected[0]["file_path"])
    assert served(small, bundled, first) == [expected[0] | {"file_path": None}]
    run(*FULL, "explain", model, first, "--output", scratch / "full.png")
    run(small, "explain", bundled, first, "--output", "small.png", folder=scratch)
    assert (scratch / "small.png").read_bytes() == (scratch / "full.png").read_bytes()
    print(f"It gives the same answers for {len(expected)} images, and the same heat map.")


with tempfile.TemporaryDirectory() as scratch:
    check(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), Path(scratch))
