"""Runs a portable file in other runtimes. `install`, in this folder, fetches them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import REPOSITORY
from scenepipe.images.decoding import Pixels

INSTALLED = REPOSITORY / ".venv/runtimes"
Outputs = list[np.ndarray]

IN_BROWSER = """async ([size, count, names]) => {
  const ort = await import("./ort.wasm.min.mjs");
  const session = await ort.InferenceSession.create("model.onnx");
  const all = new Uint8Array(await (await fetch("pixels.bin")).arrayBuffer());
  const length = size * size * 3, rows = [];
  for (let index = 0; index < count; index++) {
    const bytes = all.slice(index * length, (index + 1) * length);
    rows.push(await session.run({ pixels: new ort.Tensor("uint8", bytes, [1, size, size, 3]) }));
  }
  return JSON.stringify(names.map(name => rows.map(row => Array.from(row[name].data))));
}"""


def python_with(package: str, *arguments: object, cwd: Path | None = None) -> str:
    """Run Python with a folder of INSTALLED before the environment's own packages."""
    environment = os.environ | {"PYTHONPATH": str(INSTALLED / package)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def _in_script(
    script: str, package: str, model: Path, pixels: Pixels, names: Sequence[str]
) -> Outputs:
    with tempfile.TemporaryDirectory() as folder:
        given, answers = Path(folder) / "pixels.npy", Path(folder) / "answers.npz"
        np.save(given, pixels)
        python_with(package, Path(__file__).parent / script, model, given, answers, *names)
        with np.load(answers) as stored:
            return list(stored.values())


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def web_page(files: dict[str, bytes]) -> Iterator[Page]:
    """Chromium at the top of a site on loopback, which has these files and onnxruntime-web's."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        shutil.copytree(INSTALLED / "web", folder, dirs_exist_ok=True)
        for name, content in files.items():
            (Path(folder) / name).write_bytes(content)
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        handler = partial(_QuietHandler, directory=folder)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                page = browser.new_page()
                page.goto(f"http://127.0.0.1:{server.server_port}/")
                yield page
            finally:
                server.shutdown()


def _in_browser(model: Path, pixels: Pixels, names: Sequence[str]) -> Outputs:
    with web_page({"model.onnx": model.read_bytes(), "pixels.bin": pixels.tobytes()}) as page:
        answers = page.evaluate(IN_BROWSER, [pixels.shape[1], len(pixels), list(names)])
    return list(map(np.array, json.loads(answers)))


# Each gives the named outputs of a model, for [N, size, size, 3] pixels.
RUNTIMES: dict[str, Callable[[Path, Pixels, Sequence[str]], Outputs]] = {
    "OpenCV 5": partial(_in_script, "in_opencv.py", ""),
    "OpenCV 4": partial(_in_script, "in_opencv.py", "opencv4"),
    "OpenVINO": partial(_in_script, "in_openvino.py", "openvino"),
    "onnxruntime-web": _in_browser,
}
