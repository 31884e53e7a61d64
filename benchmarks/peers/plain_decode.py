"""Decodes JPEGs in a plain Pillow loop. Argument: a folder."""

import sys
from pathlib import Path

from PIL import Image

if __name__ == "__main__":
    for path in Path(sys.argv[1]).rglob("*.jpg"):
        with Image.open(path) as image:
            image.load()
