"""Runs trials while time is left, and leaves the winner in the project."""

import math
import time
from dataclasses import dataclass, field
from functools import cmp_to_key
from pathlib import Path
from typing import Any

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, first_line, printable
from scenepipe.core.files import read_json
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.evaluation.selection import HeldOutScores, Selector
from scenepipe.inference.card import Card
from scenepipe.models.distributed import DistributedParams
from scenepipe.models.params import FROM_SCRATCH, ModelParams
from scenepipe.project.editing import set_params
from scenepipe.project.tuning.candidates import Candidate, Planner
from scenepipe.project.tuning.runners import WORKER, OutOfTime, Runner, run_python
from scenepipe.project.tuning.timing import Estimator, passes, prediction_speed, work
from scenepipe.project.tuning.trials import (
    Record,
    Trial,
    fingerprint,
    headline,
    summary,
    tuned_params,
)

MAX_MINUTES = 7 * 24 * 60
RESTORING_SECONDS = 3


def tune(runner: Runner, minutes: float, resume: bool) -> bool:
    """Whether it ended by itself. After Ctrl-C too, the project has the best model so far."""
    root, deadline = runner.root, time.monotonic() + 60 * check_minutes(minutes) - RESTORING_SECONDS
    load_params(root, "model", ModelParams)
    if load_params(root, "distributed", DistributedParams).hosts > 1:
        raise ScenepipeError("Tuning runs on one host. Set distributed.hosts to 1.")
    try:
        print("Reading the data.", flush=True)
        runner.prepare(deadline)
        record = Record.resumed(root) if resume else Record(fingerprint(root))
        search = Search(runner, record, deadline, resume)
        search.start()
    except OutOfTime:
        raise ScenepipeError(
            f"{minutes:g} minutes are too few for the model that params.yaml has now. Run the "
            "command again, or with more minutes: finished work is kept."
        ) from None

    interrupted = False
    try:
        search.run()
    except OutOfTime:
        print("  The time ran out before it finished.")
    except KeyboardInterrupt:
        interrupted = True
        print("\nInterrupted. Keeping the best so far.", flush=True)
    finally:
        winner = search.winner()
        search.write_params(winner.params)
    runner.restore(winner.name)
    print("", *map(printable, summary(root, record.trials, winner)), sep="\n")
    return not interrupted


def check_minutes(minutes: Any) -> float:
    if not isinstance(minutes, int | float) or not 0 < minutes <= MAX_MINUTES:
        raise ScenepipeError(f"minutes must be over 0 and at most {MAX_MINUTES:,}, not {minutes}.")
    return minutes


@dataclass
class Search:
    runner: Runner
    record: Record
    deadline: float
    saves: bool
    failed: list[Candidate] = field(default_factory=list)

    @property
    def root(self) -> Path:
        return self.runner.root

    @property
    def trials(self) -> list[Trial]:
        return self.record.trials

    def start(self) -> None:
        """Leaves a finished trial's outputs in the project. The first has the user's params."""
        if self.trials:
            print(f"Going on after {len(self.trials)} trials.", flush=True)
            params = tuned_params(self.root)  # An unfinished trial's, if the last call was killed.
            current = next((each for each in self.trials if each.params == params), self.trials[0])
            self.write_params(current.params)
            self.runner.restore(current.name)
        else:
            self._run_trial("the params as they are", tuned_params(self.root))
        self._card = self._read_card()
        self._selector = Selector(self.root, self._card)

    def run(self) -> None:
        planner = self._planner()
        while candidate := planner.next(self._ranked(), self.deadline - time.monotonic()):
            title = f"{candidate}, in about {math.ceil(planner.seconds(candidate) / 60)} min"
            try:
                self._run_trial(title, candidate.params, candidate)
            except ScenepipeError as error:
                self._require_same_data()
                self.failed.append(candidate)
                print(printable(f"  It failed: {first_line(error)}"))

    def winner(self) -> Trial:
        """From the cheapest up, each trial takes the lead only if it really wins."""
        winner, *others = self.trials
        for trial in sorted(others, key=lambda each: work(each.candidate)):
            if self._selector.really_wins(trial.scores, winner.scores):
                winner = trial
        return winner

    def write_params(self, params: dict[str, Any]) -> None:
        self.record.written = params
        if self.saves:
            self.record.save(self.root)
        if params != tuned_params(self.root):
            set_params(self.root / paths.PARAMS, params)

    def _run_trial(
        self, title: str, params: dict[str, Any], candidate: Candidate | None = None
    ) -> None:
        name, start = f"{self.record.prefix}-{len(self.trials) + 1}", time.monotonic()
        print(f"{name}: {title}.", flush=True)
        estimate = self._uncorrected_seconds(candidate) if candidate else 0
        self.write_params(params)
        self.runner.run(name, self.deadline)
        self._require_same_data()

        card, model = self._read_card(), self.root / paths.MODEL
        validation = read_json(self.root / paths.METRICS)[SplitName.VALIDATION]
        trial = Trial(
            name,
            candidate or Candidate.of(card),
            params,
            HeldOutScores.read(self.root, card),
            validation,
            seconds=time.monotonic() - start,
            estimate=estimate,
            megabytes=model.stat().st_size / 1e6,
            images_per_second=prediction_speed(model),
        )
        self.trials.append(trial)
        key, score = headline(validation)
        print(f"  Validation {score} {validation[key]:.2%}, in {trial.seconds:,.0f} s.", flush=True)

    def _planner(self) -> Planner:
        first, device = self.trials[0], self._card.features_device or self._card.train["device"]
        speed = run_python(self.root, WORKER, "speed", device, deadline=self.deadline).split()[-1]
        predicting = first.images_per_second * passes(first.candidate)
        self._estimator = Estimator.of(self.root, device != "cpu", predicting, float(speed))
        from_hub = load_params(self.root, "model", ModelParams).weights.endswith((".yaml", ".yml"))
        return Planner(
            first.candidate,
            self._estimator.images[SplitName.TRAIN],
            other_backbones=from_hub and self._card.kind not in FROM_SCRATCH,
            seconds=self._seconds,
        )

    def _seconds(self, candidate: Candidate) -> float:
        if candidate in self.failed:
            return math.inf
        alike = [t for t in self.trials if t.estimate and t.candidate.frozen == candidate.frozen]
        correction = alike[-1].seconds / alike[-1].estimate if alike else 1
        # A trial that was quicker than estimated may have had a cache's help, so it counts half.
        return max(correction, (1 + correction) / 2) * self._uncorrected_seconds(candidate)

    def _uncorrected_seconds(self, candidate: Candidate) -> float:
        return self._estimator.seconds(candidate, [trial.candidate for trial in self.trials])

    def _ranked(self) -> list[Candidate]:
        def behind(first: Trial, second: Trial) -> float:
            return self._selector.gain(second.scores, first.scores)

        return [trial.candidate for trial in sorted(self.trials, key=cmp_to_key(behind))]  # type: ignore[arg-type]

    def _read_card(self) -> Card:
        return Card.from_json(read_json(self.root / paths.CARD))

    def _require_same_data(self) -> None:
        if fingerprint(self.root) != self.record.fingerprint:
            raise ScenepipeError(
                "The data, the labels or the params changed during the search, so its trials "
                "cannot be compared. params.yaml has the best until then; run the command again."
            )
