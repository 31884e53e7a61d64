"""Data sets derived from public ones. Each is made once and kept in the work folder."""

import io
import random
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from scenepipe.core.parallel import parallel_map

Files = Iterable[tuple[str, bytes]]


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def views(path: Path) -> Iterator[Image.Image]:
    """Ten distinct images: the photo and its four corners, each also mirrored."""
    with Image.open(path) as image:
        (width, height), cut = image.size, 0.2
        boxes = [
            (x * width, y * height, (x + 1 - cut) * width, (y + 1 - cut) * height)
            for x in (0, cut)
            for y in (0, cut)
        ]
        for view in [image.copy(), *(image.resize(image.size, box=box) for box in boxes)]:
            yield from (view, ImageOps.mirror(view))


def _png(path: Path) -> bytes:
    file = io.BytesIO()
    with Image.open(path) as image:
        image.save(file, "PNG")
    return file.getvalue()


def _drawn(folder: Path, count: int) -> Iterator[Path]:
    classes = [
        sorted(path for path in each.iterdir() if path.suffix in (".jpg", ".png", ".ppm"))
        for each in sorted(folder.iterdir())
        if each.is_dir()
    ]
    chance, total = random.Random(1), sum(map(len, classes))
    for paths in classes:
        share = max(3, round(count * len(paths) / total))
        yield from chance.sample(paths, min(share, len(paths)))


@dataclass(frozen=True)
class Data:
    root: Path
    work: Path

    @property
    def intel(self) -> Path:
        return self.root / "intel"

    def photos(self, *folders: str) -> list[Path]:
        return sorted(path for folder in folders for path in (self.intel / folder).rglob("*.jpg"))

    def name(self, path: Path) -> str:
        return path.relative_to(self.intel).as_posix()

    def spread(self, count: int) -> list[Path]:
        photos = self.photos("seg_train")
        return photos[:: len(photos) // count][:count]

    def made(self, name: str, files: Callable[[], Files]) -> Path:
        target, partial = self.work / name, self.work / f"partial-{name}"
        if target.exists():
            return target
        if target.suffix == ".zip":
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for path, data in files():
                    archive.writestr(path, data)
        else:
            shutil.rmtree(partial, ignore_errors=True)
            for path, data in files():
                (partial / path).parent.mkdir(parents=True, exist_ok=True)
                (partial / path).write_bytes(data)
        return partial.rename(target)

    def copied(self, name: str, photos: list[Path]) -> Path:
        return self.made(name, lambda: ((self.name(path), path.read_bytes()) for path in photos))

    def labelled(self, suffix: str = ".zip") -> Path:
        return self.copied(f"labelled{suffix}", self.photos("seg_train", "seg_test"))

    def everything(self) -> Path:
        return self.copied("everything.zip", self.photos("seg_train", "seg_test", "seg_pred"))

    def few(self, count: int) -> Path:
        return self.copied(f"few-{count}", self.spread(count))

    def subset(self, name: str, train: int = 2000, test: int = 1000) -> Path:
        """A fixed draw that keeps the classes' shares. fastai gets PPM files as PNG."""

        def files() -> Iterator[tuple[str, bytes]]:
            for part, count in (("train", train), ("test", test)):
                for path in _drawn(self.root / name / part, count):
                    target = f"{part}/{path.parent.name}/{path.name}"
                    if path.suffix == ".ppm":
                        yield target.removesuffix("ppm") + "png", _png(path)
                    else:
                        yield target, path.read_bytes()

        return self.made(f"{name}-{train}", files)

    def with_rare_class(self, name: str, ratio: int) -> Path:
        dropped = set(self.photos(f"seg_train/{name}")) - set(
            self.photos(f"seg_train/{name}")[::ratio]
        )
        kept = [path for path in self.photos("seg_train", "seg_test") if path not in dropped]
        return self.copied(f"rare-{name}.zip", kept)

    def ten_times(self) -> Path:
        def derived(path: Path) -> Files:
            return [(f"{self.name(path)}-{n}.jpg", jpeg(v)) for n, v in enumerate(views(path))]

        groups = parallel_map(derived, self.photos("seg_train", "seg_test"))
        return self.made("ten-times.zip", lambda: (file for group in groups for file in group))

    def thousand_classes(self) -> Path:
        """Each class is the ten views of one photo."""
        return self.made(
            "thousand-classes.zip",
            lambda: (
                (f"{path.stem}/{number}.jpg", jpeg(view))
                for path in self.spread(1000)
                for number, view in enumerate(views(path))
            ),
        )
