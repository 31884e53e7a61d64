"""The server's two pages, in Chromium."""

from contextlib import contextmanager
from itertools import product

import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from scenepipe import Classifier
from scenepipe.serve.limits import Limits
from scenepipe.serve.service import Service
from tests import chromium
from tests.drawing import encoded, shape, write
from tests.project import MODEL, PREPARE, Project
from tests.serve.helpers import DISC, IMAGES, serving

pytestmark = pytest.mark.slow

browser = chromium.browser
expect.set_options(timeout=60_000)
NAMES = {"disc": "<img src=x onerror=alert(1)>", "square": "a&b=c #1", "triangle": "森" * 40}
DEVICES = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 320, "height": 700}, "is_mobile": True, "has_touch": True},
}
SEND = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], kind + ".jpg"));
  const event = kind === "drop"
    ? new DragEvent(kind, { dataTransfer: data })
    : new ClipboardEvent(kind, { clipboardData: data });
  document.dispatchEvent(event);
}"""


def pair(first, second, seed):
    image = Image.new("RGB", (120, 60))
    for place, kind in enumerate((first, second)):
        whole = shape(kind, (seed, place), centre=(0.5, 0.5))
        image.paste(ImageOps.crop(whole, 20).resize((60, 60)), (60 * place, 0))
    return encoded(image, quality=92)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A model that gives several labels, with awkward names."""
    root = tmp_path_factory.mktemp("tagger")
    for number, kinds in enumerate([*product(NAMES, NAMES)] * 10):
        for kind in kinds:
            write(root, f"photos/{NAMES[kind]}/{number}.jpg", pair(*kinds, number))
    project = Project(root / "project", root / "photos", data__task="multi", model__image_size=42)
    return project.stages(*PREPARE, "train", "export") / MODEL


@contextmanager
def visiting(browser, client, device="desktop"):
    """Fails on a script's error, a dialog, a breach of the policy, or a request elsewhere."""
    page, problems, requests = browser.new_page(**DEVICES[device]), [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("console", lambda note: "status of 4" in note.text or problems.append(note.text))
    page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    page.goto(str(client.base_url))
    yield page
    assert not problems
    assert all(url.startswith(str(client.base_url)) for url in requests)
    page.close()


def choose(page, data, name="a.jpg", button="Choose an image"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files({"name": name, "mimeType": "image/jpeg", "buffer": data})


def expect_heat_map(page, name):
    expect(page.locator("#heat-caption")).to_have_text(f"Bright parts speak for {name}.")
    expect(page.locator("#heat-map")).not_to_have_js_property("naturalWidth", 0)


def fits(page):
    return (
        page.evaluate("() => document.documentElement.scrollWidth") <= page.viewport_size["width"]
    )


@pytest.mark.parametrize("device", DEVICES)
def test_an_image_gets_its_answer_and_heat_maps(browser, device):
    with serving() as client, visiting(browser, client, device) as page:
        choose(page, DISC, button="Take a photo" if device == "phone" else "Choose an image")
        expect(page.locator("#answer")).to_have_text("disc")
        expect_heat_map(page, "disc")
        page.get_by_role("button", name="square").press("Enter")
        expect_heat_map(page, "square")
        assert fits(page)

        choose(page, b"text", "<b>notes.jpg")
        expect(page.get_by_role("alert")).to_contain_text("<b>notes.jpg: not an image")
        expect(page.locator("#result")).to_be_hidden()

        page.get_by_role("link", name="The API").click()
        for route in ("POST /predict", "POST /explain", "GET /health"):
            expect(page.get_by_role("heading", name=route)).to_be_visible()
        expect(page.locator("main")).to_contain_text("over 64 MB")
        assert fits(page)


def test_an_image_can_be_dropped_or_pasted_and_need_not_suit_the_browser(browser):
    with serving() as client, visiting(browser, client) as page:
        expect(page.locator("#drop")).to_be_visible()
        for kind, image in zip(("drop", "paste"), IMAGES[1:], strict=True):
            page.evaluate(SEND, [kind, list(image.read_bytes())])
            expect(page.locator("#answer")).to_have_text(image.stem)
        choose(page, encoded(Image.open(IMAGES[0]), "TIFF"))
        expect_heat_map(page, "disc")
        expect(page.locator("#original")).to_be_hidden()


@pytest.mark.parametrize("device", DEVICES)
def test_several_labels_stay_text_behind_a_token(browser, tagger, device):
    image, classifier = pair("disc", "triangle", "new"), Classifier.load(tagger)
    expected, service = classifier.predict(image), Service(tagger, Limits())
    assert len(expected.labels) == 2
    with serving(service, "secret") as client, visiting(browser, client, device) as page:
        for token, told in (("wrong é森", "That is not the server's token."), ("secret", "")):
            page.get_by_label("This server needs its token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert", include_hidden=True)).to_have_text(told)
        choose(page, image)
        expect(page.locator("#answer")).to_have_text(", ".join(expected.labels))
        expect(page.locator(".class.predicted")).to_have_count(2)
        expect(page.locator("#unfamiliar")).to_be_visible(visible=expected.unfamiliar)
        expect_heat_map(page, expected.leading)
        page.get_by_role("button", name=NAMES["square"]).click()
        expect_heat_map(page, NAMES["square"])
        assert fits(page)

        choose(page, encoded(Image.new("RGB", (90, 90), "yellow")))
        expect(page.locator("#unfamiliar")).to_be_visible()
