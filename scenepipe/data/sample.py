"""Draws the sample: a small, seeded set of six kinds of scene, so that a fresh clone runs.

Each scene borrows parts of a neighbouring class, and some are foggy or dark. That keeps the
score below 100%, where settings can move it.
"""

import io
import os
import random
import zipfile
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import replacing
from scenepipe.core.params import load_params
from scenepipe.images.params import SourceParams
from scenepipe.images.source import is_ignored

SIDE = 150
TRAIN_PER_CLASS, TEST_PER_CLASS, UNLABELLED_PER_CLASS = 40, 20, 4
Colour = tuple[int, int, int]


def draw_sample(root: Path) -> None:
    print(
        f"Drew a sample of {write_sample(root / paths.SAMPLE)} images in {paths.SAMPLE.as_posix()}."
    )
    if Path(load_params(root, "data", SourceParams).source) == paths.SAMPLE:
        point_to_own_data(root / paths.RAW)


class Painter:
    """One method for each class. `amount`, from 0 to 1, is how much of it the scene shows."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.between = self.random.uniform
        self.image = Image.new("RGB", (SIDE, SIDE), self.near((150, 185, 220), 40))
        self.draw = ImageDraw.Draw(self.image)
        self.horizon = self.between(70, 105)
        self.draw.rectangle((0, self.horizon, SIDE, SIDE), self.near((110, 115, 95), 30))

    def near(self, colour: Colour, spread: int = 22) -> Colour:
        shift = self.between(-spread, spread)
        red, green, blue = (round(c + shift + self.between(-spread, spread) / 2) for c in colour)
        return red, green, blue

    def peaks(self, amount: float, colour: Colour) -> None:
        for _ in range(round(4 * amount)):
            x, half, base = self.between(0, SIDE), self.between(25, 60), self.horizon + 8
            top = base - self.between(30, 75)
            self.draw.polygon([(x - half, base), (x, top), (x + half, base)], self.near(colour))
            cap, low = half / 4, top + (base - top) / 4
            if self.random.random() < 0.5:
                self.draw.polygon([(x - cap, low), (x, top), (x + cap, low)], (238, 240, 245))

    def mountain(self, amount: float) -> None:
        self.peaks(amount, (120, 112, 112))

    def glacier(self, amount: float) -> None:
        self.peaks(amount, (190, 205, 220))
        for _ in range(round(7 * amount)):
            x, y, width = (
                self.between(0, SIDE),
                self.between(self.horizon, SIDE),
                self.between(8, 28),
            )
            corners = [(x - width, y), (x - 3, y - width / 2), (x + width, y - 2), (x, y + 5)]
            self.draw.polygon(corners, self.near((205, 222, 232)))

    def sea(self, amount: float) -> None:
        shore = SIDE - (SIDE - self.horizon) * amount
        self.draw.rectangle((0, shore, SIDE, SIDE), self.near((55, 110, 155)))
        for _ in range(round(16 * amount)):
            x, y = self.between(0, SIDE), self.between(shore, SIDE)
            self.draw.arc((x, y, x + 18, y + 6), 180, 360, self.near((200, 220, 230)))

    def forest(self, amount: float) -> None:
        for _ in range(round(9 * amount)):
            x, y = self.between(0, SIDE), self.between(self.horizon, self.horizon + 35)
            height = self.between(22, 60)
            self.draw.line((x, y, x, y - height / 2), self.near((85, 60, 40)), 3)
            crown = [(x - height / 4, y - 8), (x, y - height), (x + height / 4, y - 8)]
            self.draw.polygon(crown, self.near((50, 105, 60)))

    def buildings(self, amount: float) -> None:
        for _ in range(round(5 * amount)):
            x, width, base = self.between(-10, SIDE), self.between(18, 38), self.horizon + 6
            top = base - self.between(25, 80)
            self.draw.rectangle((x, top, x + width, base), self.near((150, 135, 125), 45))
            glass = self.near((70, 80, 95))
            for left in range(int(x) + 4, int(x + width) - 4, 8):
                for up in range(int(top) + 4, int(base) - 6, 10):
                    self.draw.rectangle((left, up, left + 3, up + 4), glass)

    def street(self, amount: float) -> None:
        x, half = self.between(45, 105), 70 * amount
        road = [(x - 3, self.horizon), (x + 3, self.horizon), (x + half, SIDE), (x - half, SIDE)]
        self.draw.polygon(road, self.near((80, 80, 85)))
        for y in range(int(self.horizon) + 4, SIDE if amount > 0.6 else 0, 13):
            self.draw.line((x, y, x, y + 6), (225, 220, 190), 2)

    def weathered(self) -> Image.Image:
        fog = Image.new("RGB", self.image.size, self.near((190, 190, 195)))
        image = Image.blend(self.image, fog, self.between(0, 0.55))
        image = ImageEnhance.Brightness(image).enhance(self.between(0.55, 1.15))
        return image.filter(ImageFilter.GaussianBlur(self.between(0.3, 1.6)))


NEIGHBOURS = {
    "buildings": ("street", "forest", "sea"),
    "forest": ("mountain", "street", "buildings"),
    "glacier": ("mountain", "sea"),
    "mountain": ("glacier", "forest", "sea"),
    "sea": ("glacier", "mountain", "buildings"),
    "street": ("buildings", "forest"),
}
FAR_TO_NEAR = ("mountain", "sea", "glacier", "street", "buildings", "forest")


def draw_scene(class_name: str, seed: str) -> Image.Image:
    painter = Painter(seed)
    neighbour = painter.random.choice(NEIGHBOURS[class_name])
    amounts = {class_name: painter.between(0.5, 1), neighbour: painter.between(0.1, 0.65)}
    for name in sorted(amounts, key=FAR_TO_NEAR.index):
        paint: Callable[[float], None] = getattr(painter, name)
        paint(amounts[name])
    return painter.weathered()


def write_sample(path: Path) -> int:
    """Write the zip in Kaggle's layout, with the same bytes every time. Returns its images."""
    if path.exists() and not is_sample(path):
        raise ScenepipeError(
            f"{path} is not the synthetic sample, and drawing that would overwrite it. Move it "
            "to data/01_raw and set data.source to its new path."
        )
    folders = {
        "seg_train/seg_train/{}": TRAIN_PER_CLASS,
        "seg_test/seg_test/{}": TEST_PER_CLASS,
        "seg_pred/seg_pred": UNLABELLED_PER_CLASS,
    }
    scenes = [
        (f, name) for f, count in folders.items() for _ in range(count) for name in NEIGHBOURS
    ]
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = COMMENT
        for number, (folder, class_name) in enumerate(scenes):
            jpeg = io.BytesIO()
            draw_scene(class_name, f"sample/{number}").save(jpeg, "JPEG", quality=88)
            entry = zipfile.ZipInfo(f"{folder.format(class_name)}/{number}.jpg")
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, jpeg.getvalue())
    return len(scenes)


COMMENT = b"scenepipe drawn sample"  # The zip's comment, which is the end of the file.


def is_sample(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(COMMENT)))
        return file.read() == COMMENT


def point_to_own_data(raw: Path) -> None:
    """Say how to use what lies in the user's folder, if anything does."""
    own = sorted(p for p in raw.glob("*") if not is_ignored(p.name) and p.suffix != ".dvc")
    if own:
        source = own[0] if len(own) == 1 or own[0].suffix == ".zip" else raw
        print(
            f"{raw.as_posix()} holds {some((path.name for path in own), 3)}, which the drawn "
            "sample does not use. To train on your own images, set data.source in params.yaml, "
            f"for example to {source.as_posix()}, and run `dvc repro`."
        )
