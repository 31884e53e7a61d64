"""Images for the tests."""

import io
import zipfile
import zlib

import numpy as np
from PIL import Image, ImageDraw

SHAPES = {"disc": (230, 30, 30), "square": (30, 50, 230), "triangle": (30, 200, 40)}


def generator(seed):
    return np.random.default_rng(zlib.crc32(ascii(seed).encode()))


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def blotches(seed, size=(96, 72), low=0, high=256):
    levels = generator(seed).integers(low, high, (6, 8, 3), np.uint8)
    return Image.fromarray(levels).resize(size, Image.Resampling.BICUBIC)


def shape(kind, seed, centre=None):
    """A coloured shape on a dull background that is not square. `centre` is from 0 to 1."""
    random = generator(seed)
    image = blotches(seed, (120, 90) if random.random() < 0.5 else (90, 120), 110, 150)
    x, y = np.multiply(centre or random.uniform(0.2, 0.8, 2), image.size)
    draw, box = ImageDraw.Draw(image), (x - 16, y - 16, x + 16, y + 16)
    if kind == "triangle":
        draw.regular_polygon((x, y, 21), 3, fill=SHAPES[kind])
    else:
        (draw.ellipse if kind == "disc" else draw.rectangle)(box, SHAPES[kind])
    return image


def write(root, path, data=None):
    """Write `data`, or else an image unlike that of any other path."""
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(encoded(blotches(path)) if data is None else data)


def write_shapes(root, names=None, train=19, test=7, unlabelled=5):
    """`names` maps each class to the shape that it shows."""
    for name, kind in (names or {kind: kind for kind in SHAPES}).items():
        counts = {f"train/{name}": train, f"test/{name}": test, "unlabelled": unlabelled}
        for folder, count in counts.items():
            for number in range(count):
                path = f"{folder}/{kind}{number}.jpg"
                write(root, path, encoded(shape(kind, (path, name)), quality=92))
    return root


def zipped(folder, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
