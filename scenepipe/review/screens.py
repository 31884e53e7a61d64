"""What the page is sent: screens of tiles, and the counts, classes and notices around them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.review import views
from scenepipe.review.edits import SideEffect
from scenepipe.review.loader import Loader
from scenepipe.review.session import Session, file_stamp
from scenepipe.review.views import Part

Json = dict[str, Any]


def status(loader: Loader) -> Json:
    """Cheap enough to ask for every second."""
    session, progress, revision = loader.session, loader.progress, None
    if session:
        stamps = [file_stamp(session.root / table.path) for table in views.TABLES]
        revision = f"{session.revision}{stamps}"
    return {
        "revision": revision,
        "progress": progress and asdict(progress),
        "can_choose": loader.can_choose,
        "notice": loader.notice,
    }


def overview(session: Session) -> Json:
    now, collection = session.snapshot(), session.collection
    due = {
        name: len({row for part in view(now) for row in part.rows})
        for name, view in views.CHECKING.items()
    }
    return {
        "exclusive": now.exclusive,
        "whole": collection.whole,
        "has_run": views.has_run(now),
        "audit_notice": views.audit_notice(session.root),
        "classes": [
            {"name": name, "count": count} for name, count in session.class_sizes().items()
        ],
        "accuracy": now.accuracy and asdict(now.accuracy),
        "to_label": int(collection.unlabelled.sum()),
        "counts": {
            **due,
            "skipped": len(collection.skipped),
            "open": int(now.open.sum()),
            "unlabelled": int((now.open & ~now.undrawn).sum()),
            "drawn": int(now.undrawn.sum()),
            "labelled": int(now.labelled.sum()),
            "decided": len(now.decided),
        },
        "problems": session.problems(),
    }


def screen(session: Session, view: str, name: str, seen_ids: list[str], size: int) -> Json:
    """The first images not yet seen, of the named part or else of the next one that has any."""
    now, seen = session.snapshot(), session.rows(seen_ids)
    if view == "similar":
        parts = views.similar(now, session.row(name))
    elif view == "named":
        parts = views.named(now, name)
    elif view == "active":
        parts = views.active(now, seen)
    elif view in views.LISTS:
        parts = views.LISTS[view](now)
    else:
        raise ScenepipeError("There is no such view.")

    start = next((at for at, part in enumerate(parts) if part.name == name), 0)
    shown, rows = Part("", []), []
    for part in parts[start:] + parts[:start]:
        if rows := np.asarray(part.rows)[~np.isin(part.rows, seen)][:size].tolist():
            shown = part
            break
    # Suggestions for a blind image's neighbours would be one for the image.
    locked = view == "similar" and bool(now.blind[session.row(name)])
    images = tiles(session, rows)
    for row, tile in zip(rows, images, strict=True):
        if remark := shown.remarks.get(row):
            tile |= vars(remark)
        if locked:
            tile["suggestion"] = None
    return {"parts": _counted(parts), "part": shown.name, "images": images, "locked": locked}


def refreshed(session: Session, view: str, ids: list[str]) -> Json:
    """The tiles and the counts of a screen that is already shown."""
    parts = views.LISTS[view](session.snapshot()) if view in views.LISTS else []
    rows = session.rows(ids)
    remarks = (each for part in parts for each in part.remarks.items())
    conflicts = {row for row, remark in remarks if remark.conflict}
    images = [
        tile | {"conflict": row in conflicts}
        for row, tile in zip(rows, tiles(session, rows), strict=True)
    ]
    return {"parts": _counted(parts), "images": images}


def _counted(parts: list[Part]) -> list[Json]:
    counts = ({"name": part.name, "count": len(part.rows), "cell": part.cell} for part in parts)
    return [part for part in counts if part["name"] and part["count"]]


def tiles(session: Session, rows: list[int]) -> list[Json]:
    now, collection = session.snapshot(), session.collection
    suggestions = now.suggestions(rows)
    return [
        {
            "id": collection.ids[row],
            "path": printable(collection.images[row].file_path),
            "labels": now.labels(row) if now.labelled[row] else None,
            "given": None if collection.unlabelled[row] else collection.images[row].labels,
            "open": bool(now.open[row]),
            "decided": row in now.decisions,
            "checked": now.is_checked(row),
            "excluded": bool(now.excluded[row]),
            "random": bool(now.drawn[row] or now.undrawn[row]),
            "duplicates": session.duplicates_of(row),
            "suggestion": suggestions.get(row),
        }
        for row in rows
    ]


def side_effects(session: Session, effects: list[SideEffect]) -> list[Json]:
    collection, notes = session.collection, views.split_notes(session.root)
    return [
        {
            "id": collection.ids[collection.row_of_path[effect.image.file_path]],
            "path": printable(effect.image.file_path),
            "note": notes.get(effect.image.file_path, ""),
            "before": effect.before,
            "after": effect.after,
        }
        for effect in effects
    ]
