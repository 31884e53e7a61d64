"""Says in plain words what a model's results show, and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenepipe.core.errors import some
from scenepipe.core.records import Answer, Scored
from scenepipe.evaluation.statistics import CHANCE, accuracy_interval
from scenepipe.report.results import Results

FEW_ANSWERS = 10
CONFIDENCE_GAP = 0.1  # Between a class's mean confidence and its precision.
USUALLY_FLAGGED = 0.05  # Of images that are just like the training ones, at most.


class Finding(NamedTuple):
    text: str
    section: str  # The part of the page that shows more.


@dataclass(frozen=True)
class Familiarity:
    """How many of some images the model marks as unfamiliar."""

    place: str
    rows: Sequence[Scored | Answer]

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


def findings(results: Results, familiarity: Sequence[Familiarity]) -> list[Finding]:
    return [
        *_about_headline(results),
        *_about_familiarity(familiarity),
        *_about_operating_point(results),
        *_about_mistakes(results),
        *_about_confidence(results),
    ]


def _about_headline(results: Results) -> Iterator[Finding]:
    lead = results.lead
    if results.headline not in lead.scores:
        yield Finding(f"No image in {lead.place} has a label, so nothing can be ranked.", "classes")
        return
    (low, high), (guess, baseline) = lead.bounds(results.headline), results.baseline
    if low <= baseline:
        yield Finding(
            f"The model is not clearly better than {guess}. Check the labels, and add images.",
            "classes",
        )
    if high - low > 0.08:
        yield Finding(
            f"With {lead.evidence} in {lead.place}, the true {results.headline_name} could be "
            f"anywhere from {low:.1%} to {high:.1%}. More images, unrelated to these, would "
            "narrow that.",
            "result",
        )


def _about_familiarity(familiarity: Sequence[Familiarity]) -> Iterator[Finding]:
    for images in familiarity:
        if images.unusual:
            yield Finding(
                f"Many images in {images.place} are unlike the training images: "
                f"{images.count}, where up to {USUALLY_FLAGGED:.0%} is usual. Trust the answers "
                "for them less, and add such images to training.",
                "unfamiliar",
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
        yield Finding(f"No answer is wrong on {scored.place} ({scored.evidence}).", "mistakes")
    yield from (Finding(text, "mistakes") for text in results.commonest_mistakes())
    judged = [row for row in results.per_class if row.support >= 5]
    if not judged:
        return
    usual = sum(row.recall * row.support for row in judged) / sum(row.support for row in judged)
    weakest = min(judged, key=lambda row: row.recall)
    if weakest.recall < usual - 0.15:
        yield Finding(
            f"The {results.noun} that is missed most is “{weakest.class_name}”: "
            f"{weakest.recall:.0%} of its {weakest.support:,} images in {scored.place} are "
            "recognised.",
            "classes",
        )


def _about_confidence(results: Results) -> Iterator[Finding]:
    """The calibration error is a mean over all images, in which a rare class is lost."""
    scored, apart = results.detailed, []
    judged = [row for row in results.per_class if scored.named[row.class_name] >= FEW_ANSWERS]
    for score in judged:
        if score.confidence is None or abs(score.confidence - score.precision) <= CONFIDENCE_GAP:
            continue
        # Among many classes, some would be apart by luck.
        low, high = scored.precision_interval(score.class_name, CHANCE / len(judged))
        if not low <= score.confidence <= high:
            apart.append(
                f"“{score.class_name}” ({score.confidence:.0%} confident on average, "
                f"{score.precision:.0%} right)"
            )
    if apart:
        yield Finding(
            f"On {scored.place}, confidence does not mean what it says when the answer is "
            f"{some(apart, 5)}. For such answers, go by the {results.noun}'s precision.",
            "classes",
        )
