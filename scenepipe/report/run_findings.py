"""The findings that need a project: on its training and its data."""

from collections.abc import Iterator

from scenepipe.core.errors import some
from scenepipe.core.records import SplitName
from scenepipe.data.splits.notices import share_notices, split_notices
from scenepipe.report.findings import Finding
from scenepipe.report.results import Results
from scenepipe.report.run import Run
from scenepipe.report.scored_split import counted

FEW_IMAGES = 15


def run_findings(run: Run, results: Results) -> list[Finding]:
    found = list(_about_test_set(run, results))
    found += [Finding(text, "training") for text in _about_training(run)]
    if run.suspects:
        images = counted(len(run.suspects), "image")
        found.append(Finding(f"The audit doubts the labels of {images}.", "labels"))
    return found + [Finding(text, "data") for text in _about_data(run, results)]


def _about_test_set(run: Run, results: Results) -> Iterator[Finding]:
    test, other, score = run.scored.get(SplitName.TEST), run.for_choices, results.headline
    if not test or score not in test.scores or score not in other.scores:
        return
    if test.bounds(score)[1] < other.bounds(score)[0]:
        yield Finding(
            f"The {results.headline_name} is clearly lower on {test.place} "
            f"({test.scores[score]:.1%}) than on {other.place} ({other.scores[score]:.1%}). If the "
            "test images come from another source, expect the lower score on new ones.",
            "mistakes",
        )


def _about_training(run: Run) -> Iterator[str]:
    train = [row.train_loss for row in run.history]
    validation = [row.validation_loss for row in run.history]
    turn = validation.index(min(validation))
    if validation[-1] > 1.1 * validation[turn] + 0.02 and train[-1] < train[turn]:
        yield (
            f"The model overfits after epoch {turn + 1}: validation loss rises while training "
            f"loss falls. Epoch {run.card.best_epoch} was kept. More images would help more "
            "than more epochs."
        )
    elif (
        len(validation) > 1
        and turn == len(validation) - 1
        and validation[-1] < 0.95 * validation[-2]
    ):
        yield "Validation loss was still falling at the last epoch. Try a higher train.epochs."
    if run.card.advice:
        yield run.card.advice


def _about_data(run: Run, results: Results) -> Iterator[str]:
    sizes = run.smallest_first
    if few := [f"“{name}” ({count})" for name, count in sizes if count < FEW_IMAGES]:
        yield (
            f"Too few training images: {some(few, 5)}. Aim for at least {FEW_IMAGES} a "
            f"{results.noun}."
        )
    if run.card.train["class_weights"] != "none" and not run.card.thresholds:
        yield (
            f"The largest class has {sizes[-1][1] / sizes[0][1]:.0f} times the training images "
            "of the smallest. Answers favour the small classes, so one may not be the likeliest "
            "class, while probabilities hold for the real mix. Watch macro F1."
        )
    if run.skipped:
        yield f"Files skipped as unusable: {len(run.skipped):,}."
    yield from split_notices(run.split)
    yield from share_notices(run.split, run.split_params)
    yield from run.summary.notices
