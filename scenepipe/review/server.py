"""The page's routes. A request names an image only by its id, and no GET changes anything."""

import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from threadpoolctl import threadpool_limits

from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.core.records import Labels
from scenepipe.data.corrections.file import UnavailableError
from scenepipe.images.decoding import decode
from scenepipe.report.gallery import jpeg
from scenepipe.review import screens
from scenepipe.review.edits import Action, Verdict
from scenepipe.review.loader import Loader
from scenepipe.review.session import Duplicates, Session, Step
from scenepipe.web.app import refusal, web_app
from scenepipe.web.server import address, listen, run

THUMBNAIL, LARGE = 360, 1600
MAX_IMAGES = 1000  # In one request.
MAX_SKIPPED = 5000
STOP_TIMEOUT = 2  # Seconds for the loader to finish its chunk of images.
LOCKED = 423  # The page holds a decision that gets this status, and tries again.

ClassName = Annotated[str, Field(min_length=1, max_length=1000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ScreenBody(Body):
    view: str
    part: str = ""  # For `similar` an image's id, and for `named` the text to find.
    seen: Annotated[list[str], Field(max_length=1_000_000)] = []
    size: Annotated[int, Field(ge=1, le=MAX_IMAGES)] = 48


class TilesBody(Body):
    view: str = ""
    ids: Annotated[list[str], Field(max_length=MAX_IMAGES)]


class StepBody(Body):
    """What is saved together, and undone together. Sent twice under one name, it is saved once."""

    step: Annotated[str, Field(max_length=100)]


class VerdictBody(Body):
    id: str
    action: Action
    labels: Annotated[list[ClassName], Field(max_length=10_000)] = []
    continued: bool = False


class DecideBody(StepBody):
    verdicts: Annotated[list[VerdictBody], Field(min_length=1, max_length=MAX_IMAGES)]
    duplicates: Duplicates = "ask"
    searched: bool = False  # An image that was looked up by its name is no random one.


class ClassBody(StepBody):
    name: str
    new_name: ClassName | None


def review_app(loader: Loader, **settings: Any) -> FastAPI:
    app = web_app(Path(__file__).parent / "static", **settings)
    steps: dict[str, Step] = {}

    def session() -> Session:
        if not loader.session:
            raise HTTPException(503, "The images are still being checked.")
        return loader.session

    @app.exception_handler(UnavailableError)
    async def unavailable(request: Request, error: UnavailableError) -> Response:
        return refusal(LOCKED, str(error))

    @app.get("/api/status")
    def get_status() -> Any:
        return screens.status(loader)

    @app.get("/api/overview")
    def get_overview() -> Any:
        return screens.overview(session())

    @app.post("/api/screen")
    def get_screen(body: ScreenBody) -> Any:
        return screens.screen(session(), body.view, body.part, body.seen, body.size)

    @app.post("/api/tiles")
    def get_tiles(body: TilesBody) -> Any:
        return screens.refreshed(session(), body.view, body.ids)

    @app.get("/api/skipped")
    def get_skipped() -> Any:
        skipped = session().collection.skipped[:MAX_SKIPPED]
        return [[printable(file.file_path), printable(file.reason)] for file in skipped]

    @app.get("/api/lookalike")
    def get_lookalike(name: str) -> Any:
        with session().corrections.locked() as table:
            return None if table.classes.called(name) else table.classes.lookalike(name)

    @app.post("/api/decide")
    def decide(body: DecideBody) -> Any:
        """Returns the duplicates to ask about, in which case nothing is saved yet."""
        if body.step not in steps:
            outcome = session().decide(_verdicts(session(), body), body.duplicates)
            if not isinstance(outcome, Step):
                return screens.side_effects(session(), outcome)
            steps[body.step] = outcome
        return []

    @app.post("/api/class")
    def edit_class(body: ClassBody) -> Any:
        if body.step not in steps:
            steps[body.step] = session().edit_class(body.name, body.new_name)
        return []

    @app.post("/api/undo")
    def undo(body: StepBody) -> bool:
        if body.step not in steps:
            raise ScenepipeError(
                "That was saved before the server last started, so Undo cannot reach it. "
                "Select the image under Decisions, and use Take back."
            )
        whole = session().undo(steps[body.step])
        del steps[body.step]
        return whole

    @app.get("/api/lost")
    def count_lost() -> int:
        return len(session().corrections.missing())

    @app.post("/api/restore")
    def restore() -> int:
        return len(session().corrections.restore())

    @app.get("/images/{image_id}")
    def get_image(image_id: str, large: bool = False) -> Response:
        here, side = session(), LARGE if large else THUMBNAIL
        collection = here.collection
        try:
            data = collection.source.read_listed(collection.images[here.row(image_id)])
            image = decode(data, side, collection.decoding)
        except ScenepipeError:
            raise HTTPException(404, "data.source has no such image now.") from None
        image.thumbnail((side, side))
        headers = {"Cache-Control": "private, max-age=3600"}
        return Response(jpeg(image, quality=90), headers=headers, media_type="image/jpeg")

    return app


def _verdicts(session: Session, body: DecideBody) -> list[Verdict]:
    """No view shows a suggestion for a reserved image, so its first label is a random one."""
    collection, verdicts = session.collection, []
    for sent in body.verdicts:
        row, labels = session.row(sent.id), Labels(tuple(sent.labels))
        random = bool(collection.reserved[row]) and not body.searched
        verdicts.append(
            Verdict(collection.images[row], sent.action, labels, random, sent.continued)
        )
    return verdicts


def serve_review(root: Path, port: int, browser: bool) -> None:
    """Serves the page at once, while the images load behind it."""
    loader, listener = Loader(root), listen(port)
    threadpool_limits(1, "blas")  # A fit is small, and its threads would wait for the encoder's.
    failures: list[Exception] = []

    def load() -> None:
        try:
            loader.load()
        except Exception as error:  # The main thread reports it, once the server has stopped.
            failures.append(error)
            if not loader.stopped.is_set():
                signal.raise_signal(signal.SIGTERM)

    thread = threading.Thread(target=load, daemon=True)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        thread.start()
        if browser:
            threading.Thread(target=typer.launch, args=[address(listener)], daemon=True).start()
        yield

    run(review_app(loader, lifespan=lifespan), listener, "Reviewing")
    if failures:
        raise failures[0]
    print("Your decisions are in corrections.csv. `dvc repro` trains on them; then commit it.")
    loader.stopped.set()
    if thread.is_alive():
        thread.join(STOP_TIMEOUT)
    if thread.is_alive():  # In a long step that cannot be interrupted, and writes only the cache.
        for worker in multiprocessing.active_children():
            worker.terminate()
        os._exit(0)
