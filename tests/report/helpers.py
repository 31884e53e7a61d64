"""Projects whose reports differ in kind."""

import json

from PIL import Image

from tests.drawing import SHAPES, blotches, encoded, shape, write, write_shapes
from tests.project import Project

PAGE = "data/06_reporting/report.html"
MARKUP = ["<b>x", "$a_$", '"><img src=x onerror=alert(1)>', "{{ 7 }}", "森" * 40]


def sample(root):
    return Project(root / "project").stages("sample")


def _awkward(root, classes, train, **params):
    """With a set of three copies, and a file that is no image."""
    names = [*MARKUP, *(f"class {number}" for number in range(200))][:classes]
    photos = write_shapes(root / "photos", dict(zip(names, [*SHAPES] * 70, strict=False)), train, 2)
    write(photos, "train/<b>x/<i>copy.jpg", (photos / "test/<b>x/disc0.jpg").read_bytes())
    write(photos, "test/<b>x/again.jpg", (photos / "test/<b>x/disc0.jpg").read_bytes())
    write(photos, "train/<b>x/<script>.jpg", b"")
    return Project(root / "project", photos, model__image_size=28, **params)


def two_classes(root):
    return _awkward(root, 2, 12, cross_validate__folds=3)


def many_classes(root):
    return _awkward(root, 200, 3)


def study(root):
    """Folds and no test set, an operating point, and unlabelled images of another kind."""
    photos = write_shapes(root / "photos", {"ill": "disc", "well": "square"}, 30, 0, 0)
    for number in range(4):
        write(photos, f"train/well/doubt{number}.jpg", encoded(shape("disc", number)))
        write(photos, f"unlabelled/{number}.jpg", encoded(blotches(number)))
    point = {
        "train__operating_point__class_name": "ill",
        "train__operating_point__sensitivity": 0.9,
    }
    return Project(root / "project", photos, split__test=0, cross_validate__folds=3, **point)


def multi_label(root):
    """Each half of an image may show a shape. Every eleventh image has one label flipped."""
    names, lines = dict(zip(SHAPES, ["disc", "<b>x", "$a_$"], strict=True)), ["file,labels"]
    for number in range(150):
        kinds = [kind for kind in ([*SHAPES, None][number // step % 4] for step in (1, 4)) if kind]
        image = Image.new("RGB", (120, 60), (130, 130, 130))
        image.paste(blotches(number, image.size, 110, 150))
        for half, kind in enumerate(kinds):
            image.paste(shape(kind, (number, half), (0.5, 0.5)).resize((60, 60)), (60 * half, 0))
        write(root / "photos", f"images/{number}.jpg", encoded(image, quality=92))
        labels = {names[kind] for kind in kinds} ^ ({"disc"} if number % 11 == 0 else set())
        cell = json.dumps(sorted(labels)).replace('"', '""')
        lines.append(f'images/{number}.jpg,"{cell}"')
    write(root / "photos", "labels.csv", "\n".join(lines).encode())
    return Project(root / "project", root / "photos", data__task="multi", split__test=0.3)


KINDS = {kind.__name__: kind for kind in (sample, two_classes, many_classes, study, multi_label)}
