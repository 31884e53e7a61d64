"""A comparison in words, for the terminal."""

from typing import Any

from scenepipe.core.errors import some
from scenepipe.evaluation.statistics import CHANCE
from scenepipe.evaluation.text import SET_TITLES

Result = dict[str, Any]
IMAGES_SHOWN = 10


def describe(result: Result) -> list[str]:
    changes = result.get("comparisons", [result])
    kind = "exact-match accuracy" if "wrong_labels" in changes[0] else "accuracy"
    data = " of the drawn sample" if result["sample"] else ""
    lines = [f"{SET_TITLES[result['set']]} {kind} on the same {result['images']:,} images{data}:"]
    lines += [f"  {a:7.2%}  {n}" for n, a in zip(result["names"], result["accuracy"], strict=True)]
    counts = zip(result["names"], result["left_out"], strict=True)
    if left_out := ", ".join(f"{count:,} of {name}" for name, count in counts if count):
        lines.append(f"Left out, because another run lacks or has relabelled them: {left_out}.")
    if len(changes) == 1:
        return [*lines, *_tests(result, result), "", *_params(result), *_images(result)]
    for change in changes:
        first, second = change["names"]
        told = [*_tests(change, result), *_params(change)]
        told.append(f"Fixed {len(change['fixed']):,} images and broke {len(change['broken']):,}.")
        lines += ["", f"{second} against {first}:", *(f"  {line}" for line in told)]
    return lines


def _tests(change: Result, result: Result) -> list[str]:
    low, high = (100 * bound for bound in change["interval"])
    test = "Exact McNemar test"
    if result["units"] < result["images"]:
        test = f"Exact test by group or set of copies ({result['units']:,} of them)"
    lines = [
        f"Difference: {100 * change['difference']:+.2f} points (95% interval {low:+.2f} to "
        f"{high:+.2f}). {test}: p = {change['mcnemar_p']:.3g}."
    ]
    if "wrong_labels" in change:
        before, after = change["wrong_labels"]
        lines.append(
            f"Labels missed or wrongly given: {before:,} -> {after:,}, "
            f"p = {change['wrong_labels_p']:.3g}."
        )
    if "comparisons" in result:
        count = len(result["comparisons"])
        lines.append(f"Allowing for {count} comparisons, p = {change['p']:.3g}.")
    return [*lines, _verdict(change, result)]


def _verdict(change: Result, result: Result) -> str:
    first, second = change["names"]
    if change["p"] < CHANCE:
        gain = change["difference"]
        if "wrong_labels" in change:
            gain = change["wrong_labels"][0] - change["wrong_labels"][1]
        return f"{second if gain > 0 else first} is better."
    best_possible_p = 2 * 0.5 ** result["units"]
    if result["units"] < result["images"] and best_possible_p >= CHANCE:
        return "The difference could be noise: so few groups cannot tell two models apart."
    return "The difference could be noise."


def _params(change: Result) -> list[str]:
    lines = [f"  {key}: {old} -> {new}" for key, (old, new) in change["params"].items()]
    return ["Params that differ:" if lines else "No params differ.", *lines]


def _images(change: Result) -> list[str]:
    lines = []
    for kind in ("fixed", "broken"):
        rows = ({key: text or "no label" for key, text in row.items()} for row in change[kind])
        told = ("{file_path} ({actual}): {before} -> {after}".format(**row) for row in rows)
        lines += ["", f"{kind.capitalize()} by {change['names'][1]}: {len(change[kind]):,}"]
        lines += [f"  {line}" for line in some(told, IMAGES_SHOWN, "\n").splitlines()]
    return lines
