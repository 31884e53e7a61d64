"""Drives `scenepipe review`: its routes, its page on a server in this process, or the command."""

import re
import sys
import threading
import uuid
from contextlib import contextmanager

from fastapi.testclient import TestClient
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from scenepipe.review.loader import Loader
from scenepipe.review.server import review_app
from scenepipe.web.server import address, listen, server_for

expect.set_options(timeout=30_000)
SELECTED = ".tile[aria-selected=true]"


def kind_of(path):
    return re.search(r"([a-z]+)\d+\.jpg", path)[1]


def loaded_app(project):
    loader = Loader(project.root)
    loader.load()
    return review_app(loader)


class Api:
    def __init__(self, project):
        self.client = TestClient(loaded_app(project), base_url="http://localhost")

    def ask(self, route, **body):
        answer = self.client.request("POST" if body else "GET", f"/api/{route}", json=body or None)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def images(self, view, part=""):
        return self.ask("screen", view=view, part=part, size=1000)["images"]

    def decide(self, tiles, action="label", labels=lambda tile: [kind_of(tile["path"])], **more):
        verdicts = [{"id": tile["id"], "action": action, "labels": labels(tile)} for tile in tiles]
        step = str(uuid.uuid4())
        assert self.ask("decide", step=step, verdicts=verdicts, **more) == []
        return step


class Server:
    """On a thread, so that a restart need not import torch again. It is behind a path prefix."""

    def __init__(self, project):
        self._project, self._port = project, 0

    def start(self):
        listener = listen(self._port)
        self._port, self.address = listener.getsockname()[1], f"{address(listener)}/user/ann/"
        self._server = server_for(Starlette(routes=[Mount("/user/ann", loaded_app(self._project))]))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()
        return self

    def stop(self, *_):
        self._server.should_exit = True
        self._thread.join()

    __enter__, __exit__ = start, stop


@contextmanager
def reviewing(project):
    """The real command's process and its address."""
    with project.start(sys.executable, "-m", "scenepipe", "review", "--port", 0) as server:
        try:
            announcement = server.stdout.readline()
            yield server, re.search(r"http://127\.0\.0\.1:\d+", announcement)[0]
        finally:
            server.terminate()
            assert "Traceback" not in (output := server.communicate()[0]), output


@contextmanager
def opened(browser, address, width=1280, height=800):
    """A tab that must stay on this server, and end without a script's error or an alert."""
    page = browser.new_page(viewport={"width": width, "height": height})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda d: d.accept() if d.type == "beforeunload" else problems.append(d))
    page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
    try:
        page.goto(address)
        ready(page)
        yield page
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
    finally:
        page.close()
        assert not problems


def ready(page):
    expect(page.locator("#saved")).not_to_have_text("Saving…")
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")


def saved(page, count):
    expect(page.locator("#done")).to_have_text(f"{count} decided")
    ready(page)


def selected_path(page):
    return page.locator(SELECTED).get_attribute("title")


def visit(page, title):
    page.get_by_role("link", name=re.compile(f"^{title}")).click()
    expect(page.locator("#title")).to_have_text(title)
    ready(page)


def in_file(project):
    """Each decided image's label, as a program that knows only CSV would read it."""
    rows = (row for row in project.table("corrections.csv") if row["file_path"] != "(new class)")
    taken_back = "random unlabelled"
    return {row["file_path"]: row["label"] for row in rows if row["review_marks"] != taken_back}
