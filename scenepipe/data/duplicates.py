"""Finds copies of a picture: renamed, re-encoded or resized.

Fingerprints propose a few partners for each picture in n log n time. Each pair that they
cannot tell apart is then decoded again and compared in detail, because two skies, or two parts
on one background, can share a fingerprint.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from scenepipe.cache import Cache, code_version
from scenepipe.data import pictures
from scenepipe.data.clusters import cluster_ids
from scenepipe.data.inspection import FINGERPRINT_SIDE, Inspected
from scenepipe.data.source import Source
from scenepipe.parallel import parallel_map

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
TREES, LEAF_SIZE, PARTNERS = 6, 192, 4
MAX_DISTANCE = 6.0  # Root mean square, in grey levels, between the fingerprints of copies.
DETAIL_SIDE = 96
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def find_copies(source: Source, files: list[Inspected], cache: Cache) -> dict[str, str]:
    """Map each content hash to the lowest hash among the picture's copies."""
    distinct = sorted({file.sha256: file for file in files}.values(), key=lambda f: f.sha256)
    prints = np.frombuffer(b"".join(file.fingerprint for file in distinct), np.uint8)
    pairs = similar_pairs(prints.reshape(-1, FINGERPRINT_SIDE, FINGERPRINT_SIDE, 3))

    @lru_cache(256)
    def picture(index: int) -> Image.Image:
        image = pictures.decode(source.read(distinct[index].path), 4 * DETAIL_SIDE)
        sides = min(image.width, 4 * DETAIL_SIDE), min(image.height, 4 * DETAIL_SIDE)
        return image.resize(sides, Image.Resampling.LANCZOS)

    def verdict(pair: tuple[int, int]) -> bytes:
        return bytes([same_picture(picture(pair[0]), picture(pair[1]))])

    verdicts = cache.fetch(
        ("copies", code_version([__name__], []), code_version(*pictures.CODE)),
        pairs,
        lambda pair: distinct[pair[0]].sha256 + distinct[pair[1]].sha256,
        lambda missing: parallel_map(verdict, missing),
    )
    links = [pair for pair, same in zip(pairs, verdicts, strict=True) if same[0]]
    roots = cluster_ids(len(distinct), links)
    return {file.sha256: distinct[root].sha256 for file, root in zip(distinct, roots, strict=True)}


def similar_pairs(prints: pictures.Pixels) -> list[tuple[int, int]]:
    """Pairs of fingerprints that could belong to copies: at most PARTNERS for each picture."""
    points = np.empty((len(prints), FINGERPRINT_SIDE**2), np.float32)
    for start in range(0, len(prints), 4096):
        points[start : start + 4096] = (prints[start : start + 4096] @ LUMA).reshape(
            -1, points.shape[1]
        )
    random = np.random.default_rng(0)
    found = []
    for _ in range(TREES if len(points) > LEAF_SIZE else 1):
        directions = random.standard_normal((24, points.shape[1]), np.float32)
        directions -= directions.mean(axis=1, keepdims=True)  # Re-encoding shifts brightness.
        leaves = _leaves(np.arange(len(points)), directions @ points.T)
        found += [_nearest_within(leaf, points[leaf]) for leaf in leaves]
    first, second, distance = (np.concatenate(column) for column in zip(*found, strict=True))

    _, once = np.unique(first * len(points) + second, return_index=True)
    order = once[np.lexsort((distance[once], first[once]))]
    first, second = first[order], second[order]
    nearest = np.arange(len(first)) - np.searchsorted(first, first) < PARTNERS
    pairs = np.unique(np.sort(np.stack([first, second], axis=1)[nearest], axis=1), axis=0)
    kept: list[tuple[int, int]] = []
    for start in range(0, len(pairs), 4096):
        chunk = pairs[start : start + 4096]
        kept += map(tuple, chunk[_agree(prints[chunk[:, 0]], prints[chunk[:, 1]])].tolist())
    return kept


def _leaves(members: Indices, projections: Floats) -> Iterator[Indices]:
    """Halve the pictures along one random direction after another. Copies rarely part."""
    if len(members) <= LEAF_SIZE:
        yield members
        return
    for half in np.array_split(members[np.argsort(projections[0, members], kind="stable")], 2):
        yield from _leaves(half, projections[1:])


def _nearest_within(members: Indices, points: Floats) -> tuple[Indices, Indices, Floats]:
    points = points - points.mean(axis=0)
    squares = np.square(points).sum(axis=1)
    distances = (squares[:, None] + squares - 2 * points @ points.T) / points.shape[1]
    np.fill_diagonal(distances, np.inf)
    rows = np.flatnonzero(distances.min(axis=1) < MAX_DISTANCE**2)
    columns = np.argsort(distances[rows], axis=1, kind="stable")[:, :PARTNERS]
    rows, columns = np.repeat(rows, columns.shape[1]), columns.ravel()
    close = distances[rows, columns] < MAX_DISTANCE**2
    return members[rows[close]], members[columns[close]], distances[rows, columns][close]


def _contrast(grey: Floats) -> Floats:
    """The range of levels among each pixel and its neighbours."""
    padded = np.pad(grey, [(0, 0), (1, 1), (1, 1)], mode="edge")
    shifts = np.moveaxis(sliding_window_view(padded, grey.shape[1:], axis=(1, 2)), 0, 2)
    return shifts.max(axis=(0, 1)) - shifts.min(axis=(0, 1))


def _agree(first: pictures.Pixels, second: pictures.Pixels, noise: float = 3) -> NDArray[np.bool_]:
    """Whether each pair differs only as encoders and resamplers make pictures differ.

    Those leave errors in proportion to the contrast that both pictures have at a place. An object
    that only one of them shows, or that has moved, leaves a difference where the other is flat.
    """
    greys = first @ LUMA, second @ LUMA
    contrast = np.minimum(*map(_contrast, greys))
    difference = np.abs(greys[0] - greys[1])
    typical = contrast.mean(axis=(1, 2))
    everywhere = (difference <= noise + 0.1 * typical[:, None, None] + 0.3 * contrast).all((1, 2))
    overall = difference.mean(axis=(1, 2)) <= 0.2 * noise + 0.1 * typical
    return everywhere & overall


def _same_colours(first: Floats, second: Floats) -> bool:
    tints = [
        np.moveaxis(picture - (picture @ LUMA)[..., None], 2, 0) for picture in (first, second)
    ]
    contrast = np.minimum(*map(_contrast, tints))
    difference = np.abs(tints[0] - tints[1])
    typical = _contrast((first @ LUMA)[None]).mean()
    return bool(
        (difference <= 8 + 0.2 * typical + 0.5 * contrast).all()
        and difference.mean() <= 1.5 + 0.1 * typical + 0.1 * contrast.mean()
    )


def same_picture(first: Image.Image, second: Image.Image) -> bool:
    def both(side: int) -> list[pictures.Pixels]:
        method = Image.Resampling.BILINEAR
        return [np.asarray(image.resize((side, side), method)) for image in (first, second)]

    # At half the smaller picture's size, the choice of resampler no longer shows.
    side = max(FINGERPRINT_SIDE, min(DETAIL_SIDE, min(*first.size, *second.size) // 2))
    fine = both(side)
    if min(np.ptp(pixels, axis=(0, 1)).max() for pixels in fine) <= 4:
        return np.array_equal(*fine)  # A blank picture holds no evidence of being a copy.
    coarse = (pixels.astype(np.float32) for pixels in both(max(8, side // 3)))
    return bool(_agree(fine[0][None], fine[1][None], noise=6)[0]) and _same_colours(*coarse)
