"""Gives images the labels, set and group of their place, in one spelling and one order."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from scenepipe.core.records import ImageRecord, Labels, natural_order
from scenepipe.data.labels.layout import Layout
from scenepipe.data.names import composed


def labelled_as_placed(
    images: list[ImageRecord], layout: Layout, classes: Iterable[str]
) -> list[ImageRecord]:
    """A label that differs from one of `classes` only in how accents are stored becomes that."""
    spellings = {composed(name): name for name in classes}
    order = cache(natural_order)

    @cache
    def tidy(labels: tuple[str, ...]) -> Labels:
        names = {spellings.get(composed(name), name) for name in labels}
        return Labels(tuple(sorted(names, key=order)))

    places = [layout.placements[image.file_path] for image in images]
    of_copies: dict[str, set[str]] = defaultdict(set)
    if layout.copies_share_labels:
        for image, place in zip(images, places, strict=True):
            of_copies[image.copy_id].update(place.labels)
    return [
        replace(
            image,
            labels=tidy(place.labels and (*place.labels, *of_copies.get(image.copy_id, ()))),
            supplied_split=place.split_name,
            group=place.group,
        )
        for image, place in zip(images, places, strict=True)
    ]
