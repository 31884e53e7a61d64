"""Says in plain words what the results show, and what to do about it.

What a stage merely did is no finding: the page lists that under the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scenepipe.core.errors import some
from scenepipe.core.records import Answer, Scored, SplitName
from scenepipe.data.splits.notices import small_class_notices
from scenepipe.evaluation.statistics import CHANCE, accuracy_interval
from scenepipe.report.results import Finding, Results, counted
from scenepipe.report.run import Run

FEW_PREDICTIONS = 10
CONFIDENCE_GAP = 0.1  # Between a class's mean confidence and its precision.
USUALLY_FLAGGED = 0.05  # Of images that are just like the training ones, at most.


@dataclass(frozen=True)
class OodFlags:
    """Which of some images the model flags as out of distribution."""

    name: str
    place: str
    rows: Sequence[Scored | Answer]

    @property
    def anchor(self) -> str:
        return f"unfamiliar-{self.name}"

    @property
    def flagged(self) -> list[Scored | Answer]:
        return [row for row in self.rows if row.unfamiliar]

    @property
    def unusual(self) -> bool:
        """More than luck explains. Wilson's bound is too bold on one or two images."""
        flags = [row.unfamiliar for row in self.rows]
        return sum(flags) > 2 and accuracy_interval(flags, range(len(flags)))[0] > USUALLY_FLAGGED

    @property
    def count(self) -> str:
        flagged, total = len(self.flagged), len(self.rows)
        return f"{flagged:,} of {total:,} ({flagged / total:.1%})"


def result_findings(results: Results, ood: Sequence[OodFlags]) -> list[Finding]:
    return [
        *_about_headline(results),
        *_about_ood(ood),
        *_about_operating_point(results),
        *_about_mistakes(results),
        *_about_confidence(results),
    ]


def run_findings(run: Run) -> list[Finding]:
    """Those that need a project: on its training and its data."""
    return [*_about_test_set(run), *_about_training(run), *_about_labels(run), *_about_data(run)]


def _about_headline(results: Results) -> Iterator[Finding]:
    lead = results.lead
    if results.headline not in lead.scores:
        yield Finding(f"No image in {lead.place} has a label, so nothing can be ranked.", "classes")
        return
    low, high = lead.bounds(results.headline)
    if high - low > 0.08:
        yield Finding(
            f"With only {lead.evidence}, the true {results.headline_name} could be anywhere from "
            f"{low:.1%} to {high:.1%}. More images, unrelated to these, would narrow that.",
            "result",
        )


def _about_ood(ood: Sequence[OodFlags]) -> Iterator[Finding]:
    for images in ood:
        if images.unusual:
            yield Finding(
                f"Many images in {images.place} are out of distribution, or unlike the training "
                f"images: {images.count}, where up to {USUALLY_FLAGGED:.0%} is usual. Trust their "
                "predictions less, and add such images to training.",
                images.anchor,
            )


def _about_operating_point(results: Results) -> Iterator[Finding]:
    point, lead = results.operating_point, results.lead
    if point and (reached := lead.scores.get(point["measure"], 1)) < point["value"]:
        low, high = lead.bounds(point["measure"])
        yield Finding(
            f"The {point['measure']} for “{point['class_name']}” is {reached:.1%} on {lead.place} "
            f"({low:.1%} to {high:.1%}), under the {point['value']:.1%} that was asked for."
            + (" Luck can explain the gap." if high >= point["value"] else ""),
            "curves",
        )


def _about_mistakes(results: Results) -> Iterator[Finding]:
    scored = results.detailed
    if not scored.mistakes:
        yield Finding(f"No prediction is wrong on {scored.place} ({scored.evidence}).", "mistakes")
    yield from results.commonest_mistakes()
    judged = [row for row in results.per_class if row.support >= 5]
    if not judged:
        return
    usual = sum(row.recall * row.support for row in judged) / sum(row.support for row in judged)
    weakest = min(judged, key=lambda row: row.recall)
    if weakest.recall < usual - 0.15:
        yield Finding(
            f"The {results.noun} with the lowest recall is “{weakest.class_name}”: the model finds "
            f"{weakest.recall:.0%} of its {weakest.support:,} images in {scored.place}.",
            results.class_anchor(weakest.class_name),
        )


def _about_confidence(results: Results) -> Iterator[Finding]:
    """The calibration error is a mean over all images, in which a rare class is lost."""
    scored, apart = results.detailed, {}
    judged = [r for r in results.per_class if scored.predicted[r.class_name] >= FEW_PREDICTIONS]
    for score in judged:
        name, confidence = score.class_name, score.confidence
        if confidence is None or abs(confidence - score.precision) <= CONFIDENCE_GAP:
            continue
        rows = [row for row in scored.rows if name in row.answer]
        right, groups = [name in row.labels for row in rows], [row.unit or 0 for row in rows]
        # Among many classes, some would be apart by luck.
        low, high = scored.interval(right, groups, CHANCE / len(judged))
        if not low <= confidence <= high:
            apart[name] = (
                f"“{name}” ({confidence:.0%} confident on average, {score.precision:.0%} right)"
            )
    if apart:
        yield Finding(
            f"On {scored.place}, confidence is miscalibrated when the prediction is "
            f"{some(apart.values(), 5)}. For those, go by the {results.noun}'s precision.",
            results.class_anchor(next(iter(apart))),
        )


def _about_test_set(run: Run) -> Iterator[Finding]:
    test, other, score = run.scored.get(SplitName.TEST), run.for_choices, run.results.headline
    if not test or score not in test.scores or score not in other.scores:
        return
    if test.bounds(score)[1] < other.bounds(score)[0]:
        yield Finding(
            f"The {run.results.headline_name} is clearly lower on {test.place} "
            f"({test.scores[score]:.1%}) than on {other.place} ({other.scores[score]:.1%}). If the "
            "test images come from another source, expect the lower score on new ones.",
            "mistakes",
        )


def _about_training(run: Run) -> Iterator[Finding]:
    train = [row.train_loss for row in run.history]
    validation = [row.validation_loss for row in run.history]
    turn = validation.index(min(validation))
    lowest_at_the_end = 0 < turn == len(validation) - 1
    if validation[-1] > 1.1 * validation[turn] + 0.02 and train[-1] < train[turn]:
        yield Finding(
            f"The model overfits after epoch {turn + 1}: validation loss rises while training "
            f"loss falls. The checkpoint of epoch {run.card.best_epoch} was kept. More "
            "images would help more than more epochs.",
            "training",
        )
    elif lowest_at_the_end and validation[-1] < 0.95 * validation[-2]:
        text = "Validation loss was still falling at the last epoch. Try a higher train.epochs."
        yield Finding(text, "training")
    yield from (Finding(warning, "settings") for warning in run.card.warnings)
    if run.card.advice:
        yield Finding(run.card.advice, "settings")


def _about_labels(run: Run) -> Iterator[Finding]:
    if run.suspects:
        yield Finding(
            f"The labels of {counted(len(run.suspects), 'image')} in training and validation are "
            "probably wrong. Check them with `scenepipe review`.",
            "suspects",
        )
    if conflicts := sum(duplicates.conflicts for duplicates in run.duplicates):
        yield Finding(
            f"In {counted(conflicts, 'set')} of duplicates, the same image has different labels, "
            "so it is kept out of training. Choose a label with `scenepipe review`.",
            "conflicts",
        )


def _about_data(run: Run) -> Iterator[Finding]:
    for notice in small_class_notices(run.split, run.results.lead.rows):
        yield Finding(notice, "class-sizes")
    sizes = run.smallest_first
    if run.card.train["class_weights"] != "none" and not run.card.thresholds:
        yield Finding(
            f"The classes are imbalanced: the largest has {sizes[-1][1] / sizes[0][1]:.0f} times "
            "the training images of the smallest. So predictions favour the small classes, and "
            "may not be the likeliest class. Judge the model by macro F1.",
            "class-sizes",
        )
    if run.skipped:
        files = counted(len(run.skipped), "file")
        yield Finding(f"{files} of the source could not be used.", "skipped")
