"""The Python interface to an exported model, and the forms in which it takes images."""

import io
import json
import os
import threading
from collections.abc import Callable, Iterable, Sized
from pathlib import Path
from typing import IO, Any, Self, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenepipe.core.errors import PictureError, ScenepipeError, some
from scenepipe.core.parallel import two_step_map
from scenepipe.images.decoding import LOADING, Decodable, Pixels, with_decoded
from scenepipe.images.intensity import Decoding
from scenepipe.images.source import check_size, read_file
from scenepipe.inference.card import Card, check_model
from scenepipe.inference.prediction import Prediction
from scenepipe.inference.session import Floats, Outcome, Session

ImageInput = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any]
_REWINDING = threading.Lock()


class Classifier:
    """A trained model. It never changes after loading, so threads can share one."""

    def __init__(
        self, model: str | os.PathLike[str] | bytes, name: str = "The model", threads: int = 1
    ) -> None:
        """From the path of a model.onnx, or from its bytes. `threads` share each image."""
        self.path: Path | None = None  # `evaluate` looks for the training project around it.
        if isinstance(model, str | os.PathLike):
            self.path = Path(model).absolute()
            model, name = read_model(model), str(model)
        check_model(model, name)
        self._session = Session(model, threads=threads)
        self.card: dict[str, Any] = json.loads(self._session.metadata["card"])
        self.description = Card.from_json(self.card)
        self.classes: tuple[str, ...] = tuple(self.description.classes)
        self._preprocess = self.description.preprocessing

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls(path)

    @overload
    def predict(self, images: ImageInput) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, images: Iterable[ImageInput]) -> list[Prediction]: ...
    def predict(self, images: Any) -> Prediction | list[Prediction]:
        """Classify one image, or each of many, on every core.

        An image is a path, an open binary file, a file's bytes, a Pillow image, or a uint8 array
        of shape [H, W], [H, W, 3] (RGB) or [H, W, 4] (RGBA). A model that was trained on images
        of high bit depth also takes arrays of their values.

        Many images are any iterable of those, an array of four dimensions, an array or Series of
        paths, or a DataFrame with the column `path`. Raises PictureError for one that cannot be
        read.
        """
        return self._for_each(self.classify, images)

    def embed(self, images: ImageInput | Iterable[ImageInput]) -> Floats:
        """The last layer's features: [width] for one image, and [N, width] for many."""
        if self.description.format_version == 1:
            raise ScenepipeError(
                "This model is of format 1, which gives no embeddings. Train it again with this "
                "release."
            )

        def embedding(pixels: Pixels, _path: str | None) -> Floats:
            return self._session.named(pixels[None])["embedding"][0]

        found = self._for_each(embedding, images)
        return (
            np.asarray(found) if len(found) else np.empty((0, self._session.last_width), np.float32)
        )

    def _for_each[R](self, run: Callable[[Pixels, str | None], R], images: Any) -> R | list[R]:
        images = _unpacked(images)
        if _is_single(images):
            return run(*self._prepare(images))
        if not isinstance(images, Sized):
            images = (_snapshot(image, self._preprocess.decoding) for image in images)
        return list(two_step_map(self._prepare, lambda prepared: run(*prepared), images))

    def _prepare(self, image: ImageInput) -> tuple[Pixels, str | None]:
        path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
        return self.pixels(image), path

    def classify(self, pixels: Pixels, file_path: str | None = None) -> Prediction:
        """The prediction for what `pixels` returned."""
        return Prediction.of(self.outcome(pixels), self.description, file_path)

    def outcome(self, pixels: Pixels) -> Outcome:
        return self._session.outcomes(pixels[None])[0]

    def probabilities(self, batch: Pixels) -> Floats:
        """[N, classes] for [N, size, size, 3] pixels that are already the model's size."""
        return self._session(batch) if len(batch) else np.zeros((0, len(self.classes)), np.float32)

    def pixels(self, image: ImageInput) -> Pixels:
        """The image as the model sees it."""
        try:
            return self._preprocess(_decodable(image, self._preprocess.decoding))
        except PictureError as error:
            if isinstance(image, str | os.PathLike):
                raise type(error)(f"{image}: {error}") from None
            raise


def _unpacked(images: Any) -> Any:
    """Tables and arrays of paths become lists. Their kind is known without importing pandas."""
    if hasattr(type(images), "columns"):
        columns = list(images.columns)
        if columns.count("path") != 1:
            raise ScenepipeError(
                f"A DataFrame needs one column called path. It has: {some(map(str, columns))}."
            )
        images = images["path"]
    if isinstance(images, np.ndarray):
        return images.tolist() if images.dtype.kind in "UTO" else images
    return images.to_list() if hasattr(type(images), "to_list") else images


def _is_single(images: object) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim != 4
    whole = isinstance(images, str | bytes | bytearray) or _is_open_file(images)
    return whole or not isinstance(images, Iterable)


def read_model(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ScenepipeError(
            f"Cannot read the model {path}: {error.strerror}. Give the path of a model.onnx."
        ) from None


def _is_open_file(image: object) -> bool:
    return hasattr(image, "read") and not isinstance(image, os.PathLike)


def _decodable(image: Any, decoding: Decoding) -> Decodable:
    if isinstance(image, str | os.PathLike):
        return read_file(image)
    if isinstance(image, bytes | bytearray):
        return bytes(image)
    if isinstance(image, np.ndarray):
        return _from_array(image, has_range=bool(decoding.levels))
    if isinstance(image, Image.Image):
        return (not decoding.format_1 and _file_behind(image)) or image
    if _is_open_file(image):
        return _whole_file(image)
    kind = type(image).__name__
    raise PictureError(
        f"an image is a path, an open file, bytes, a Pillow image or an array, not {kind}"
    )


def _snapshot(image: Any, decoding: Decoding) -> ImageInput:
    """A source of frames may yield one object again and again, and change or close it between."""
    if isinstance(image, str | os.PathLike):
        return image
    if isinstance(image, np.ndarray):
        return image.copy()
    found = _decodable(image, decoding)
    if isinstance(found, Image.Image):
        return with_decoded(found, 0, decoding, lambda viewed: viewed.image)
    return found


def _file_behind(image: Any) -> bytes | None:
    """The file of an image that is only opened, where loading it could lose bands or bits."""
    with LOADING:
        unloaded = getattr(image, "tile", None) and getattr(image, "fp", None)
        if unloaded and image.format in ("TIFF", "PNG", "PPM", "JPEG2000") and not image.tell():
            return _whole_file(image.fp)
    return None


def _whole_file(file: Any) -> bytes:
    """From its start, as Pillow reads one: a file that was just written stands at its end."""
    if isinstance(file, io.TextIOBase):
        raise PictureError('the file is open as text; open it with "rb"')
    try:
        if hasattr(file, "seekable") and file.seekable():
            with _REWINDING:  # One file may be given twice.
                file.seek(0)
                return _rest_of(file)
        return _rest_of(file)
    except (OSError, ValueError) as error:
        raise PictureError(f"cannot be read: {error}") from None


def _rest_of(file: IO[bytes]) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(2**20):
        data.write(chunk)
        check_size(data.tell())
    return data.getvalue()


def _from_array(array: NDArray[Any], has_range: bool) -> Decodable:
    """Other types than uint8 are taken only by a model that knows the range of their values."""
    channels = array.shape[2:] if array.ndim >= 2 and array.size else None
    if array.dtype == np.uint8 and channels in ((), (1,), (3,), (4,)):
        return Image.fromarray(array[..., 0] if channels == (1,) else array)
    if has_range and array.dtype.kind in "uif" and channels in ((), (1,), (3,)):
        return array
    others = ", or numbers with the shape [H, W] or [H, W, 3]" if has_range else ""
    raise PictureError(
        f"an array must be uint8 with the shape [H, W], [H, W, 3] or [H, W, 4]{others}, not "
        f"{array.dtype} with the shape {list(array.shape)}"
    )
