"""The page's routes. A request names an image only by its id, and no GET changes anything."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Response

from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.data.corrections.deciding import Batch
from scenepipe.images.decoding import decode
from scenepipe.report.gallery import jpeg
from scenepipe.review import checking, labelling
from scenepipe.review.desk import Desk
from scenepipe.review.loading import Loader
from scenepipe.review.messages import Ids, Undo, Verdicts, Wanted
from scenepipe.review.overview import overview, status
from scenepipe.review.screens import screen, tiles
from scenepipe.web.app import web_app

THUMBNAIL, LARGE = 360, 1600
MAX_SKIPPED = 5000
VIEWS = labelling.VIEWS | checking.VIEWS


def review_app(loader: Loader, **settings: Any) -> FastAPI:
    app = web_app(Path(__file__).parent / "static", **settings)
    batches: dict[str, Batch] = {}

    def desk() -> Desk:
        if not loader.desk:
            raise HTTPException(503, "The images are still being checked.")
        return loader.desk

    @app.get("/api/status")
    def get_status() -> Any:
        return status(loader)

    @app.get("/api/overview")
    def get_overview() -> Any:
        return overview(desk())

    @app.post("/api/screen")
    def get_screen(wanted: Wanted) -> Any:
        return _screen(desk(), wanted)

    @app.post("/api/tiles")
    def get_tiles(wanted: Ids) -> Any:
        here = desk()
        return tiles(here.standing(), here.rows(wanted.ids))

    @app.get("/api/skipped")
    def get_skipped() -> Any:
        skipped = desk().library.skipped[:MAX_SKIPPED]
        return [[printable(file.file_path), printable(file.reason)] for file in skipped]

    @app.get("/api/lookalike")
    def get_lookalike(name: str) -> Any:
        return desk().decider.lookalike(name)

    @app.post("/api/decide")
    def decide(sent: Verdicts) -> None:
        if sent.batch not in batches:
            batches[sent.batch] = desk().decide({each.id: each.wish for each in sent.verdicts})

    @app.post("/api/undo")
    def undo(sent: Undo) -> int:
        if sent.batch not in batches:
            raise ScenepipeError(
                "That was saved before the server last started, so it cannot be undone. "
                "You can decide again under Decisions."
            )
        undone = desk().decider.undo(batches[sent.batch])
        del batches[sent.batch]
        return len(undone)

    @app.get("/api/lost")
    def count_lost() -> int:
        return len(desk().decider.lost())

    @app.post("/api/restore")
    def restore() -> int:
        return len(desk().decider.restore())

    @app.get("/images/{image_id}")
    def get_image(image_id: str, large: bool = False) -> Response:
        here, side = desk(), LARGE if large else THUMBNAIL
        library = here.library
        try:
            data = library.source.read_listed(library.images[here.row(image_id)])
            image = decode(data, side, library.decoding)
        except ScenepipeError:
            raise HTTPException(404, "data.source has no such image now.") from None
        image.thumbnail((side, side))
        headers = {"Cache-Control": "private, max-age=3600"}
        return Response(jpeg(image, quality=90), headers=headers, media_type="image/jpeg")

    return app


def _screen(desk: Desk, wanted: Wanted) -> dict[str, Any]:
    standing, seen, locked = desk.standing(), desk.rows(wanted.seen), False
    if wanted.view == "similar":
        row = desk.row(wanted.group)
        groups, locked = labelling.similar(standing, row), bool(standing.blind[row])
    elif wanted.view == "teaching":
        groups = labelling.teaching(standing, seen)
    elif wanted.view in VIEWS:
        groups = VIEWS[wanted.view](standing)
    else:
        raise HTTPException(404, "There is no such view.")
    found = screen(standing, groups, wanted.group, seen, wanted.size)
    for tile in found["images"] if locked else []:
        tile["suggestion"] = None  # Those for an image's neighbours would be one for it.
    return found | {"locked": locked}
