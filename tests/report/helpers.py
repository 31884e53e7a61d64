"""Projects whose reports differ in kind. Where any model will do, the backbone is tiny."""

import json

from PIL import Image

from tests.drawing import SHAPES, blotches, encoded, shape, write, write_shapes
from tests.project import RESNET, Project

PAGE = "data/06_reporting/report.html"
MARKUP = ["<b>x", "$a_$", '"><img src=x onerror=alert(1)>', "{{ 7 }}", "森" * 40]
TINY = {"model__name": RESNET, "model__image_size": 64, "model__precision": "fp32"}


def sample(root):
    return Project(root / "project").stages("sample")


def _awkward(root, classes, train, **params):
    """With a set of three duplicates, two with conflicting labels, and a file that is no image."""
    names = [*MARKUP, *(f"class {number}" for number in range(40))][:classes]
    photos = write_shapes(root / "photos", dict(zip(names, [*SHAPES] * 14, strict=False)), train, 2)
    write(photos, "train/<b>x/<i>copy.jpg", (photos / "test/<b>x/disc0.jpg").read_bytes())
    write(photos, "test/<b>x/again.jpg", (photos / "test/<b>x/disc0.jpg").read_bytes())
    write(photos, "train/$a_$/conflict.jpg", (photos / "train/<b>x/disc0.jpg").read_bytes())
    write(photos, "train/<b>x/<script>.jpg", b"")
    return Project(root / "project", photos, **TINY, **params)


def two_classes(root):
    return _awkward(root, 2, 12, cross_validate__folds=3)


def many_classes(root):
    """Many classes share a shape, so the model is little better than chance."""
    return _awkward(root, 40, 5)


def study(root):
    """Patients, folds and no test set, an operating point, and unlabelled images unlike theirs."""
    photos, lines = root / "photos", ["file,label,patient"]
    for number in range(64):
        patient, label = f"Smith{number // 2:02}", "ill" if number < 30 else "well"
        path = f"images/{patient.upper()}/{number}.jpg"
        write(photos, path, encoded(shape("disc" if number < 34 else "square", number)))
        lines.append(f"{path},{label},{patient}")
    write(photos, "images/SMITH00/again.jpg", (photos / "images/SMITH00/0.jpg").read_bytes())
    write(photos, "images/SMITH00/broken.jpg", b"")
    lines += [f"images/SMITH00/{name}.jpg,ill,Smith00" for name in ("again", "broken", "missing")]
    write(photos, "labels.csv", "\n".join(lines).encode())
    for number in range(20):
        write(photos, f"unlabelled/Smith99/{number:02}.jpg", encoded(blotches(number)))
    params = {
        "data__group_column": "patient",
        "split__test": 0,
        "cross_validate__folds": 3,
        "train__operating_point__class_name": "ill",
        "train__operating_point__sensitivity": 0.9,
    }
    return Project(root / "project", photos, **params)


def multi_label(root):
    """Each half of an image may show a shape. A fifth of the images have one label flipped."""
    names, lines = dict(zip(SHAPES, ["disc", "<b>x", "$a_$"], strict=True)), ["file,labels"]
    for number in range(160):
        kinds = [kind for kind in ([*SHAPES, None][number // step % 4] for step in (1, 4)) if kind]
        image = Image.new("RGB", (120, 60), (130, 130, 130))
        image.paste(blotches(number, image.size, 110, 150))
        for half, kind in enumerate(kinds):
            image.paste(shape(kind, (number, half), (0.5, 0.5)).resize((60, 60)), (60 * half, 0))
        write(root / "photos", f"images/{number}.jpg", encoded(image, quality=92))
        labels = {names[kind] for kind in kinds} ^ ({"disc"} if number // 16 % 4 == 3 else set())
        cell = json.dumps(sorted(labels)).replace('"', '""')
        lines.append(f'images/{number}.jpg,"{cell}"')
    write(root / "photos", "labels.csv", "\n".join(lines).encode())
    return Project(root / "project", root / "photos", data__task="multi", split__test=0.4, **TINY)


KINDS = {kind.__name__: kind for kind in (sample, two_classes, many_classes, study, multi_label)}
