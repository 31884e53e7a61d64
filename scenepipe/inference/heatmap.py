"""Shows where a model looked, by hiding one part of an image at a time.

Only predictions are needed, so this works for every kind of model, from the exported file alone.
Every map has the same scale, so a small effect looks small.
"""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from PIL.PngImagePlugin import PngInfo

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.outputs import output_file
from scenepipe.core.parallel import parallel_map
from scenepipe.images.decoding import Pixels, decode
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.session import Floats

# Falls in probability. On photos, hiding any part at all moves a sure answer by a few points.
SCALE = (0.05, 0.1, 0.2, 0.5)
FAINTEST, VISIBLE, _, BRIGHTEST = SCALE
KEY_TITLE = "Points of probability lost when a part is hidden"
COLOURS = ((0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164))
OPACITY = 0.5
SIGNATURE = "Description", "scenepipe heat map"  # A PNG's text: its key and value.


@dataclass(frozen=True)
class HeatMap:
    image: Image.Image  # Bright and tinted where the image matters, and dark elsewhere.
    class_name: str
    probability: float
    largest_fall: float

    @property
    def matters(self) -> bool:
        return self.largest_fall >= VISIBLE

    @property
    def verdict(self) -> str:
        if not self.matters:
            return "No single part matters much."
        return f"Hiding the brightest part leaves {self.probability - self.largest_fall:.0%}."

    def keyed(self) -> Image.Image:
        """The image, with the verdict and the scale under it."""
        margin, top = 20, self.image.height
        width = max(self.image.width, 340)
        sheet = Image.new("RGB", (width, top + 100), "white")
        sheet.paste(self.image, ((width - self.image.width) // 2, 0))
        bar = scale_bar(width - 2 * margin, 14)
        sheet.paste(bar, (margin, top + 58))
        draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
        draw.text((margin, top + 10), self.verdict, "black", ImageFont.load_default(16))
        draw.text((margin, top + 38), KEY_TITLE, "black", font)
        for fall in SCALE:
            place = margin + float(strength(fall)) * bar.width, top + 76
            draw.text(place, f"{100 * fall:.0f}", "black", font, anchor="ma")
        return sheet

    def save(self, path: Path) -> None:
        if path.suffix.lower() != ".png":
            raise ScenepipeError(f"A heat map is a PNG, so {path} must end in .png.")
        notes = PngInfo()
        notes.add_text(*SIGNATURE)
        with output_file(path, "wb", "\0".join(SIGNATURE).encode()) as file:
            self.keyed().save(file, "PNG", pnginfo=notes)


def strength(falls: ArrayLike) -> Floats:
    """The place on the scale, from 0 to 1. It is logarithmic."""
    return np.log(np.clip(falls, FAINTEST, BRIGHTEST) / FAINTEST) / np.log(BRIGHTEST / FAINTEST)


def scale_bar(width: int, height: int) -> Image.Image:
    """The scale's colours, as they look on a light grey image."""
    ramp = Image.fromarray(np.linspace(0, 255, width).astype(np.uint8)[None])
    return _tinted(Image.new("RGB", (width, height), (170, 170, 170)), ramp.resize((width, height)))


def draw_heat_map(
    classifier: Classifier,
    data: bytes,
    class_name: str | None,
    side: int,
    cells: int,
    share: int | None = None,
) -> HeatMap:
    """For a class, or else for the answer. The hidden part moves in steps of 1 / `cells`.

    Raises PastShareError for an image that takes more than `share` bytes to decode.
    """
    preprocess = classifier.description.preprocessing
    pixels = preprocess(data, share)
    prediction = classifier.classify(pixels)
    if class_name is None:
        class_name = prediction.leading
    if class_name not in classifier.classes:
        raise ScenepipeError(f"{class_name} is not one of the classes: {some(classifier.classes)}.")
    probability = prediction.probabilities[class_name]
    falls = probability - _with_parts_hidden(classifier, pixels, class_name, cells)

    image = decode(data, side, preprocess.decoding, share)
    square = Image.fromarray(replace(preprocess, image_size=side).fit(image))
    drawn = _tinted(square, _strengths(falls, cells, side))
    if preprocess.resize == "squash":
        width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
        drawn = drawn.resize((width, height))
    return HeatMap(drawn, class_name, probability, float(falls.max()))


def _with_parts_hidden(
    classifier: Classifier, pixels: Pixels, class_name: str, cells: int
) -> Floats:
    """The class's probability for each place of the part, which is always a third as wide."""
    target, part = classifier.classes.index(class_name), round(cells / 3)
    edges = np.linspace(0, len(pixels), cells + 1).round().astype(int)
    spans = [slice(start, end) for start, end in zip(edges, edges[part:], strict=False)]
    fill = np.median(pixels, axis=(0, 1))

    def without(place: tuple[slice, slice]) -> float:
        hidden = pixels.copy()
        hidden[place] = fill
        return float(classifier.probabilities(hidden[None])[0, target])

    left = np.fromiter(parallel_map(without, product(spans, spans)), np.float32)
    return left.reshape(len(spans), len(spans))


def _strengths(falls: Floats, cells: int, side: int) -> Image.Image:
    """Each fall belongs to the centre of its part. The border takes the nearest."""
    padded = np.pad(np.rint(255 * strength(falls)).astype(np.uint8), cells, "edge")
    start = (len(padded) - cells) / 2
    box = (start, start, start + cells, start + cells)
    strengths = Image.fromarray(padded).resize((side, side), Image.Resampling.BILINEAR, box)
    # A part is far wider than a step, so sharp edges would claim detail that is not there.
    return strengths.filter(ImageFilter.GaussianBlur(side / 25))


def _tinted(image: Image.Image, strengths: Image.Image) -> Image.Image:
    stops = np.linspace(0, 255, len(COLOURS))
    channels = [np.interp(range(256), stops, channel) for channel in zip(*COLOURS, strict=True)]
    palette = np.stack(channels, axis=1).astype(np.uint8)
    return Image.blend(image, Image.fromarray(palette[np.asarray(strengths)]), OPACITY)
