"""Drives `scenepipe review`: its routes in this process, or the real command and its page."""

import re
import sys
import uuid
from contextlib import contextmanager

from fastapi.testclient import TestClient
from playwright.sync_api import expect

from scenepipe.review.loading import Loader
from scenepipe.review.server import review_app

expect.set_options(timeout=60_000)
SELECTED = ".tile[aria-selected=true]"


def kind_of(path):
    return re.search(r"([a-z]+)\d+\.jpg", path)[1]


class Api:
    """For the project in the working folder."""

    def __init__(self):
        self.loader = Loader()
        self.loader.load()
        self.client = TestClient(review_app(self.loader), base_url="http://localhost")

    def ask(self, route, **body):
        answer = self.client.request("POST" if body else "GET", f"/api/{route}", json=body or None)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def images(self, view, group=""):
        return self.ask("screen", view=view, group=group, size=1000)["images"]

    def decide(self, tiles, action="label", labels=lambda tile: [kind_of(tile["path"])]):
        verdicts = [{"id": tile["id"], "action": action, "labels": labels(tile)} for tile in tiles]
        self.ask("decide", batch=(batch := str(uuid.uuid4())), verdicts=verdicts)
        return batch


@contextmanager
def reviewing(project, port=0):
    """The server's process and its address."""
    with project.start(sys.executable, "-m", "scenepipe", "review", "--port", port) as server:
        try:
            announcement = server.stdout.readline()
            yield server, re.search(r"http://127\.0\.0\.1:\d+", announcement)[0]
        finally:
            server.terminate()
            assert "Traceback" not in (output := server.communicate()[0]), output


@contextmanager
def opened(browser, address, width=1280):
    """A tab that must stay on this server, and end without a script's error or a dialog."""
    page = browser.new_page(viewport={"width": width, "height": 800})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog))
    page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
    page.goto(address)
    yield page
    assert not problems
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width
    page.close()


def saved(page, count):
    expect(page.locator("#done")).to_have_text(f"{count} decided")
    expect(page.locator("#saved")).not_to_have_text("Saving…")
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")


def selected_path(page):
    return page.locator(SELECTED).get_attribute("title")


def visit(page, title):
    page.get_by_role("link", name=re.compile(f"^{title}")).click()
    expect(page.locator("#title")).to_have_text(title)
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
