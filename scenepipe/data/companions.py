"""Tells the files that only accompany images from images that cannot be read."""

import re
from collections.abc import Iterable

from scenepipe.data.names import stem
from scenepipe.images.decoding import named_like_an_image

COMPANION = re.compile(
    r"\.(?:txt|md|rst|pdf|docx?|rtf|html?|log|ini|cfg|toml|ya?ml|py|ipynb|sh|names"  # Notes
    r"|csv|tsv|tab|lst|list|xlsx?|ods|xml|(?:nd|geo)?jsonl?|xmp|aae|mat"  # Annotations
    r"|mp4|m4v|mov|avi|mkv|webm|wmv|mpe?g|mts|3gp|wav|mp3|m4a)$"  # Video and sound
    r"|(?:^|/)(?:readme|licen[cs]e)[^/]*$",
    re.IGNORECASE,
)


def companions(unreadable: Iterable[str], images: Iterable[str]) -> set[str]:
    """Any other kind of file may be an image in a format that we cannot read, which is a loss."""
    others = [path for path in unreadable if not named_like_an_image(path)]
    if not others:
        return set()
    # A sidecar is named after its image, as `1.pts` and `1.jpg.pts` are after `1.jpg`.
    names = {name for path in images for name in (path, stem(path))}
    return {path for path in others if stem(path) in names or COMPANION.search(path)}
