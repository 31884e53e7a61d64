"""A comparison in words, for the terminal."""

from scenepipe.core.errors import some
from scenepipe.evaluation.compare import BETTER, UNCLEAR, Result, left_out_lines
from scenepipe.evaluation.statistics import CHANCE
from scenepipe.evaluation.text import SET_TITLES, TABLE_ROWS, aligned

IMAGES_SHOWN = 10


def describe(result: Result) -> list[str]:
    changes = result.get("comparisons", [result])
    kind = "exact-match accuracy" if "wrong_labels" in changes[0] else "accuracy"
    data = " of the synthetic sample data" if result["sample"] else ""
    title = SET_TITLES[result["set"]]
    lines = [f"{title} {kind} on the same {result['images']:,} images{data}:"]
    whose = " on all of its images" if any(result["left_out"]) else ""
    for name, accuracy, loss in zip(
        result["names"], result["accuracy"], result["loss"], strict=True
    ):
        with_loss = "" if loss is None else f" (loss {loss:.4f}{whose})"
        lines.append(f"  {accuracy:7.2%}  {name}{with_loss}")
    lines += left_out_lines(result["names"], result["left_out_causes"])
    for change in changes:
        first, second = change["names"]
        if len(changes) > 1:
            lines += ["", f"{second} against {first}:"]
        lines += [*_test_lines(change, result), "", *_param_lines(change), *_class_lines(change)]
        lines += _image_lines(change, IMAGES_SHOWN if len(changes) == 1 else 0)
    gates = [_gate_line(change) for change in changes if "gate" in change]
    return [*lines, "", *gates] if gates else lines


def _test_lines(change: Result, result: Result) -> list[str]:
    low, high = (100 * bound for bound in change["interval"])
    by_group = result["units"] < result["images"]
    test = f"Exact test on {result['units']:,} groups" if by_group else "Exact McNemar test"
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

    first, second = change["names"]
    if change["verdict"] != UNCLEAR:
        return [*lines, f"{second if change['verdict'] == BETTER else first} is better."]
    best_possible_p = 2 * 0.5 ** result["units"]
    if by_group and best_possible_p >= CHANCE:
        return [*lines, "The difference could be noise: so few groups cannot tell models apart."]
    return [*lines, "The difference could be noise."]


def _param_lines(change: Result) -> list[str]:
    lines = [f"  {key}: {old} -> {new}" for key, (old, new) in change["params"].items()]
    return ["Params that differ:" if lines else "No params differ.", *lines]


def _class_lines(change: Result) -> list[str]:
    """The classes that lost most come first."""

    def gain(row: Result) -> float:
        return row["f1"][1] - row["f1"][0]

    moved_most = sorted(change["per_class"], key=lambda row: -abs(gain(row)))[:TABLE_ROWS]
    table: list[list[object]] = [["class", "images", "recall", "F1", "change in F1"]]
    for row in sorted(moved_most, key=gain):
        moves = ("{:.3f} -> {:.3f}".format(*row[key]) for key in ("recall", "f1"))
        table.append([row["class_name"], row["support"], *moves, f"{gain(row):+.3f}"])
    rest = len(change["per_class"]) - len(moved_most)
    more = [f"{rest:,} more classes changed less; --json has them."] if rest else []
    return ["", *aligned(table), *more]


def _image_lines(change: Result, shown: int) -> list[str]:
    lines = []
    for kind in ("fixed", "broken"):
        lines += ["", f"{kind.capitalize()} by {change['names'][1]}: {len(change[kind]):,}"]
        if shown:
            rows = ({key: text or "no label" for key, text in row.items()} for row in change[kind])
            told = ("{file_path} ({actual}): {before} -> {after}".format(**row) for row in rows)
            lines += [f"  {line}" for line in some(told, shown, "\n").splitlines()]
    return lines


def _gate_line(change: Result) -> str:
    (first, second), gate = change["names"], change["gate"]
    margin, loss = 100 * gate["margin"], -100 * gate["difference_low"]
    within = f"within {margin:.2f} points of {first} in {gate['score']}"
    if loss <= margin:
        return f"Passed: {second} is {within}."
    if gate["passed"]:
        return f"Passed: {second} is worse than {first} on no image."
    advice = " A larger test set would tell." if gate["difference"] >= -gate["margin"] else ""
    return f"Failed: {second} is not shown to be {within}: it may be {loss:.2f} worse.{advice}"
