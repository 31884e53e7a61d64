"""The record of a search, from which a second call goes on, and the table that ends it."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from scenepipe import __version__
from scenepipe.core import paths
from scenepipe.core.files import read_json, write_json
from scenepipe.core.params import SECTIONS, read_yaml
from scenepipe.core.records import SplitName
from scenepipe.evaluation.selection import HeldOutScores
from scenepipe.evaluation.text import aligned
from scenepipe.project.editing import load_keys
from scenepipe.project.tuning.candidates import TUNED_KEYS, Candidate


@dataclass(frozen=True)
class Trial:
    name: str  # Of its DVC experiment.
    candidate: Candidate
    params: dict[str, Any]  # The first trial's are the user's own, with any `auto`.
    scores: HeldOutScores
    validation: dict[str, Any]  # As in metrics.json.
    seconds: float
    estimate: float
    megabytes: float
    images_per_second: float


@dataclass
class Record:
    fingerprint: str
    prefix: str = field(default_factory=lambda: f"tune-{secrets.token_hex(2)}")
    trials: list[Trial] = field(default_factory=list)
    # What params.yaml was last set to. After `kill -9`, that is not the user's choice.
    written: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def resumed(cls, root: Path) -> Self:
        """An empty one if the data, the code or the params have changed since."""
        new, path = cls(fingerprint(root)), root / paths.TUNING
        stored = read_json(path) if path.exists() else {}
        if stored.get("fingerprint") != new.fingerprint:
            return new
        for trial in stored["trials"]:
            trial["candidate"] = Candidate(**trial["candidate"])
            trial["scores"] = HeldOutScores(**trial["scores"])
        record = cls(**stored | {"trials": [Trial(**trial) for trial in stored["trials"]]})
        known = [record.written, *(trial.params for trial in record.trials)]
        return record if tuned_params(root) in known else new

    def save(self, root: Path) -> None:
        write_json(root / paths.TUNING, asdict(self))


def tuned_params(root: Path) -> dict[str, Any]:
    params = load_keys(paths.PARAMS.name, (root / paths.PARAMS).read_bytes())
    values = (params[section][key] for section, key in (each.split(".") for each in TUNED_KEYS))
    return json.loads(json.dumps(dict(zip(TUNED_KEYS, values, strict=True))))


def fingerprint(root: Path) -> str:
    """Of all that the trials have in common. It has the release, so the record needs no format."""
    params = read_yaml(root / paths.PARAMS)
    for section, key in (each.split(".") for each in TUNED_KEYS):
        del params[section][key]
    digest = hashlib.sha256(ascii((__version__, [params[name] for name in SECTIONS])).encode())
    for path in (paths.SPLIT.path, paths.CUSTOM):
        digest.update((root / path).read_bytes() if (root / path).exists() else b"")
    return digest.hexdigest()


def headline(scores: dict[str, Any]) -> tuple[str, str]:
    """The key of the score that a split leads with, and its name."""
    return ("map", "mAP") if "map" in scores else ("accuracy", "accuracy")


def summary(root: Path, trials: Sequence[Trial], winner: Trial) -> list[str]:
    """The project's outputs must be the winner's."""
    key, title = headline(winner.validation)
    table: list[list[object]] = [["trial", f"validation {title}", "seconds", "MB", "images/s"]]
    for trial in trials:
        name = f"{'*' if trial is winner else ' '} {trial.name}  {trial.candidate}"
        sizes = trial.seconds, trial.megabytes, trial.images_per_second
        table.append([name, f"{trial.validation[key]:.2%}", *(f"{each:,.0f}" for each in sizes)])

    lines = [*aligned(table), f"* {winner.name} won, and params.yaml has its params."]
    if winner is trials[0] and len(trials) > 1:
        lines[-1] = f"* {winner.name} stays: no other trial was clearly better."
    test = read_json(root / paths.METRICS)[SplitName.TEST]
    if key not in test:
        return [*lines, "There is no test set, and the folds chose it, so their score flatters it."]
    score, low, high = (test[key + end] for end in ("", "_low", "_high"))
    return [*lines, f"Its test {title} is {score:.2%} (95% interval {low:.2%} to {high:.2%})."]
