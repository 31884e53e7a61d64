"""What the server does with one image. All of it runs on worker threads."""

import hashlib
import io
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import HTTPException

from scenepipe import __version__
from scenepipe.core.errors import PictureError
from scenepipe.core.parallel import cores
from scenepipe.images.memory import (
    BYTES_PER_PIXEL,
    OutOfMemoryError,
    PastShareError,
    TooLargeError,
)
from scenepipe.inference.classifier import Classifier, read_model
from scenepipe.inference.heatmap import draw_heat_map
from scenepipe.serve.limits import MB, Limits
from scenepipe.serve.traffic import Upload

HEAT_MAP_SIDE, HEAT_MAP_CELLS = 480, 9
MAX_THREADS = 4  # One image has too little work for more.


class Answer(NamedTuple):
    status: int  # What this image alone would get.
    record: dict[str, Any]


class Drawing(NamedTuple):
    png: bytes
    verdict: str


class Service:
    def __init__(self, path: Path, limits: Limits) -> None:
        model = read_model(path)
        self.limits = limits
        self._classifier = Classifier(model, str(path))
        threads = min(cores(), MAX_THREADS)
        self._for_a_lone_image = (
            Classifier(model, threads=threads) if threads > 1 else self._classifier
        )
        self._preprocess = self._classifier.description.preprocessing
        self._share = limits.megapixels * MB * BYTES_PER_PIXEL
        self.facts = {
            "classes": list(self._classifier.classes),
            "task": self._classifier.description.task,
            "sha256": hashlib.sha256(model).hexdigest(),
            "version": __version__,
        }

    def predict(
        self, upload: Upload, top: int | None, min_confidence: float | None, alone: bool
    ) -> Answer:
        try:
            pixels = self._preprocess(upload.data, self._share)
        except PictureError as error:
            status, reason = self._refusal(error)
            return Answer(status, {"file_path": upload.name, "error": reason})
        classifier = self._for_a_lone_image if alone else self._classifier
        prediction = classifier.classify(pixels, upload.name)
        return Answer(200, prediction.record(top, min_confidence))

    def explain(self, upload: Upload, class_name: str | None) -> Drawing:
        try:
            heat_map = draw_heat_map(
                self._classifier,
                upload.data,
                class_name,
                HEAT_MAP_SIDE,
                HEAT_MAP_CELLS,
                self._share,
            )
        except PictureError as error:
            raise HTTPException(*self._refusal(error)) from None
        file = io.BytesIO()
        heat_map.keyed().save(file, "PNG", compress_level=1)
        return Drawing(file.getvalue(), heat_map.verdict)

    def _refusal(self, error: PictureError) -> tuple[int, str]:
        if isinstance(error, PastShareError):
            return 413, (
                f"too many pixels: decoding may take {self._share // MB:,} MB, as for a PNG of "
                f"{self.limits.megapixels} megapixels. Make the image smaller, or start the "
                "server with a higher --max-megapixels."
            )
        if isinstance(error, TooLargeError):
            return 413, str(error)
        return 503 if isinstance(error, OutOfMemoryError) else 422, str(error)
