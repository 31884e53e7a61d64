"""What the page shows around the images: counts, classes, accuracy, progress and notices."""

from dataclasses import asdict
from typing import Any

from scenepipe.review import checking
from scenepipe.review.desk import Desk
from scenepipe.review.loading import Loader
from scenepipe.review.stamps import stamp


def status(loader: Loader) -> dict[str, Any]:
    """Cheap enough to ask for every second."""
    desk, progress = loader.desk, loader.progress
    return {
        "revision": desk and desk.revision + repr([stamp(t.path) for t in checking.TABLES]),
        "progress": progress and asdict(progress),
        "can_choose": loader.can_choose,
        "notice": loader.notice,
    }


def overview(desk: Desk) -> dict[str, Any]:
    standing, library = desk.standing(), desk.library
    due = {
        name: {row for group in view(standing) for row in group.rows}
        for name, view in checking.VIEWS.items()
    }
    return {
        "exclusive": standing.exclusive,
        "whole": library.whole,
        "has_run": checking.has_run(),
        "classes": [{"name": name, "count": len(rows)} for name, rows in standing.members.items()],
        "accuracy": standing.accuracy and asdict(standing.accuracy),
        "to_label": int(library.unlabelled.sum()),
        "counts": {
            **{name: len(rows) for name, rows in due.items()},
            "skipped": len(library.skipped),
            "open": int(standing.open.sum()),
            "unlabelled": int((standing.open & ~standing.undrawn).sum()),
            "drawn": int(standing.undrawn.sum()),
            "labelled": int(standing.labelled.sum()),
            "decided": len(standing.decisions),
        },
        # A preview lacks most images, so it would take good rows for bad ones.
        "problems": desk.decider.problems() if library.whole else [],
    }
