"""Starts `scenepipe review`, and makes the requests that its page makes."""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from benchmarks.harness import Project

Tile = dict[str, Any]


class Reviewer:
    def __init__(self, client: httpx.Client, started: float) -> None:
        self.client, self._started = client, started

    @property
    def seconds(self) -> float:
        """Since the command was given."""
        return time.perf_counter() - self._started

    def ask(self, route: str, **body: Any) -> Any:
        answer = self.client.request("POST" if body else "GET", f"/api/{route}", json=body or None)
        return answer.raise_for_status().json()

    def wait(self, reached: Callable[[dict[str, Any]], bool]) -> None:
        while not reached(status := self.ask("status")):
            time.sleep(0.2)
        if status["notice"]:
            sys.exit(status["notice"])

    def first_screen(self) -> float:
        """Seconds until its images have arrived."""
        self.wait(lambda status: status["can_choose"])
        self.ask("overview")
        for tile in self.screen("active"):
            self.client.get(f"/images/{tile['id']}").raise_for_status()
        return self.seconds

    def all_encoded(self) -> float:
        self.wait(lambda status: not status["progress"])
        return self.seconds

    def screen(self, view: str, size: int = 48, **wanted: Any) -> list[Tile]:
        return self.ask("screen", view=view, size=size, **wanted)["images"]

    def label(self, tiles: list[Tile], class_of: Callable[[Tile], str]) -> str:
        verdicts = [{"id": t["id"], "action": "label", "labels": [class_of(t)]} for t in tiles]
        self.ask("decide", step=(step := str(uuid.uuid4())), verdicts=verdicts, duplicates="change")
        return step


@contextmanager
def reviewing(project: Project) -> Iterator[Reviewer]:
    command, started = (
        [sys.executable, "-m", "scenepipe", "review", "--port=0"],
        time.perf_counter(),
    )
    environment = os.environ | project.environment
    with subprocess.Popen(
        command, cwd=project.root, env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().split()[2]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield Reviewer(client, started)
        finally:
            server.terminate()
            server.communicate()
