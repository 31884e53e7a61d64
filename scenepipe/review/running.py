"""Serves the page at once, while the images load behind it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import typer
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from scenepipe.review.loading import Loader
from scenepipe.review.server import review_app
from scenepipe.web.running import address, listen, run

PATIENCE = 2  # Seconds for the loader to finish its chunk of images.


def serve_review(port: int, browser: bool) -> None:
    loader, listener = Loader(), listen(port)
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
        thread.join(PATIENCE)
    if thread.is_alive():  # In a long step that cannot be interrupted, and writes only the cache.
        for worker in multiprocessing.active_children():
            worker.terminate()
        os._exit(0)
