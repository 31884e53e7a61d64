"""Assigns images to sets. It copies none."""

from collections import Counter
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.data.corrections.decisions import Catalogue
from scenepipe.data.corrections.keeping import all_images, read_corrections
from scenepipe.data.splits.notices import share_notices, split_notices
from scenepipe.data.splits.split import SplitParams, split_images


def split(root: Path) -> None:
    params = load_params(root, "split", SplitParams)
    images, task = all_images(root), paths.LABELLING.read(root).task
    corrections = read_corrections(root, Catalogue(images, task))
    rows = split_images(images, params, corrections, task)
    paths.SPLIT.write(root, rows)

    sizes = Counter(row.split for row in rows)
    names = (name for name in SplitName if name != SplitName.UNLABELLED)
    print("Split: " + ", ".join(f"{sizes[name]:,} {name}" for name in names) + ".")
    if corrected := sum(row.corrected_in is not None for row in rows):
        print(f"Applied {corrected:,} corrections from corrections.csv.")
    for notice in split_notices(rows) + share_notices(rows, params):
        print(notice)
