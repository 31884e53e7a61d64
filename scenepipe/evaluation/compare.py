"""Compares two experiments picture by picture."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scenepipe.errors import ScenepipeError, some
from scenepipe.evaluation.statistics import mcnemar_p, paired_interval
from scenepipe.files import TEXT, Row
from scenepipe.params import parse_params

PREDICTIONS = "data/05_model_output/test_predictions.csv"


@dataclass(frozen=True)
class Experiment:
    name: str
    params: dict[str, Any]
    predictions: list[Row]
    sample: bool = False


def load_experiment(name: str) -> Experiment:
    """`name` is a DVC experiment, a git revision, or `workspace`."""
    os.environ.setdefault("DVC_NO_ANALYTICS", "1")
    from dvc.exceptions import DvcException, NotDvcRepoError
    from dvc.repo import Repo
    from dvc.scm import RevError

    try:
        with Repo(rev=None if name == "workspace" else name) as repository:
            table, lock = (repository.dvcfs.read_bytes(f"/{f}") for f in (PREDICTIONS, "dvc.lock"))
            metrics = repository.dvcfs.read_bytes("/reports/metrics.json")
    except NotDvcRepoError:
        raise ScenepipeError("Run `scenepipe compare` inside a scenepipe project.") from None
    except RevError:
        raise ScenepipeError(
            f"{name} is not an experiment, a git revision or `workspace`. "
            "`dvc exp list --all-commits` lists the experiments."
        ) from None
    except (DvcException, OSError):
        raise ScenepipeError(
            f"The test predictions of {name} are not here. Fetch them with `dvc fetch "
            "--all-commits` or `dvc exp pull`, or run `dvc repro` on that revision."
        ) from None
    # The lock file has the params that made these predictions; params.yaml may have moved on.
    params: dict[str, Any] = {}
    for stage in parse_params(lock)["stages"].values():
        params |= _flatten(stage.get("params", {}).get("params.yaml", {}))
    rows = list(csv.DictReader(io.TextIOWrapper(io.BytesIO(table), **TEXT)))
    return Experiment(name, params, rows, sample=b'"drawn sample"' in metrics)


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _identity(row: Row) -> tuple[str, str]:
    return row["sha256"], row["actual"]


def compare(first: Experiment, second: Experiment) -> dict[str, Any]:
    """What changes on going from `first` to `second`."""
    before, after = (sorted(e.predictions, key=_identity) for e in (first, second))
    old, new = (Counter(map(_identity, rows)) for rows in (before, after))
    if old != new:
        raise ScenepipeError(
            f"{first.name} and {second.name} have different test sets, so their scores cannot be "
            f"compared: {(old - new).total():,} labelled pictures are only in the first and "
            f"{(new - old).total():,} only in the second. Use the same data, split params and "
            "test corrections for both."
        )
    changes: dict[str, list[Row]] = {"fixed": [], "broken": []}
    for was, now in zip(before, after, strict=True):
        if (was["predicted"] == was["actual"]) != (is_right := now["predicted"] == now["actual"]):
            change = {"file_path": now["file_path"], "actual": now["actual"]}
            change |= {"before": was["predicted"], "after": now["predicted"]}
            changes["fixed" if is_right else "broken"].append(change)
    fixed, broken, total = len(changes["fixed"]), len(changes["broken"]), len(before)
    return {
        "names": [first.name, second.name],
        "sample": second.sample,
        "images": total,
        "accuracy": [
            sum(r["predicted"] == r["actual"] for r in s) / total for s in (before, after)
        ],
        "difference": (fixed - broken) / total,
        "interval": paired_interval(fixed, broken, total),
        "mcnemar_p": mcnemar_p(fixed, broken),
        "params": {
            key: [first.params.get(key), second.params.get(key)]
            for key in sorted(first.params.keys() | second.params.keys())
            if first.params.get(key) != second.params.get(key)
        },
        **{kind: sorted(rows, key=lambda row: row["file_path"]) for kind, rows in changes.items()},
    }


def describe(result: dict[str, Any], limit: int = 10) -> list[str]:
    first, second = result["names"]
    low, high = (100 * bound for bound in result["interval"])
    better = second if result["difference"] > 0 else first
    data = " of the drawn sample" if result["sample"] else ""
    lines = [f"Test accuracy on the same {result['images']:,} pictures{data}:"]
    lines += [f"  {a:7.2%}  {n}" for n, a in zip(result["names"], result["accuracy"], strict=True)]
    lines += [
        f"Difference: {100 * result['difference']:+.2f} points (95% interval {low:+.2f} to "
        f"{high:+.2f}). Exact McNemar test: p = {result['mcnemar_p']:.3g}.",
        f"{better} is better." if result["mcnemar_p"] < 0.05 else "The difference could be noise.",
        "",
        "Params that differ:" if result["params"] else "No params differ.",
    ]
    lines += [f"  {key}: {old} -> {new}" for key, (old, new) in result["params"].items()]
    for kind in ("fixed", "broken"):
        rows = ("{file_path} ({actual}): {before} -> {after}".format(**row) for row in result[kind])
        lines += ["", f"{kind.capitalize()} by {second}: {len(result[kind]):,}"]
        lines += [f"  {line}" for line in some(rows, limit, "\n").splitlines()]
    return lines
