"""The server's two pages, in Chromium."""

import json
from contextlib import contextmanager
from itertools import product

import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from scenepipe import Classifier
from scenepipe.serve.limits import Limits
from scenepipe.serve.service import Service
from tests import chromium
from tests.drawing import blotches, encoded, shape, write
from tests.project import MODEL, PREPARE, RESNET, Project
from tests.releases import FIXTURES
from tests.serve.helpers import DISC, IMAGES, serving

pytestmark = pytest.mark.slow

browser = chromium.browser
expect.set_options(timeout=60_000)
NAMES = {"disc": "<img src=x onerror=alert(1)>", "square": "a&b=c #1", "triangle": "森" * 40}
DEVICES = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 320, "height": 700}, "is_mobile": True, "has_touch": True},
}
PASTE = """(bytes) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "pasted.jpg"));
  document.dispatchEvent(new ClipboardEvent("paste", { clipboardData: data }));
}"""


def pair(first, second, seed):
    image = Image.new("RGB", (120, 60))
    for place, kind in enumerate((first, second)):
        whole = shape(kind, (seed, place), centre=(0.5, 0.5))
        image.paste(ImageOps.crop(whole, 20).resize((60, 60)), (60 * place, 0))
    return encoded(image, quality=92)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A multi-label model, with awkward names."""
    root = tmp_path_factory.mktemp("tagger")
    for number, kinds in enumerate([*product(NAMES, NAMES)] * 10):
        for kind in kinds:
            write(root, f"photos/{NAMES[kind]}/{number}.jpg", pair(*kinds, number))
    project = Project(root / "project", root / "photos", data__task="multi", model__name=RESNET)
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


def choose(page, data, name="a.jpg", button="Choose images"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files({"name": name, "mimeType": "image/jpeg", "buffer": data})


def drop(page, *paths):
    """As from a file manager: the browser gets paths, and makes the events itself."""
    expect(page.locator("#drop")).to_be_visible()
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 120, "data": data})


def expect_heat_map(page, name):
    expect(page.locator("#heat-caption")).to_have_text(f"Heat map of {name}.")
    expect(page.locator("#heat-map")).not_to_have_js_property("naturalWidth", 0)


def fits(page):
    return (
        page.evaluate("() => document.documentElement.scrollWidth") <= page.viewport_size["width"]
    )


@pytest.mark.parametrize("device", DEVICES)
def test_an_image_gets_its_answer_and_heat_maps(browser, device):
    with serving() as client, visiting(browser, client, device) as page:
        choose(page, DISC, button="Take a photo" if device == "phone" else "Choose images")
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
        expect(page.locator("pre").first).to_contain_text(f"{client.base_url}/predict?top=3")
        predictions, health = map(json.loads, page.locator(".reply").all_text_contents())
        real = client.post("/predict", files=[("file", DISC), ("file", b"")]).json()
        assert [list(each) for each in predictions] == [list(each) for each in real]
        assert list(health) == list(client.get("/health").json())
        assert fits(page)


@pytest.mark.parametrize("device", DEVICES)
def test_every_dropped_file_gets_its_answer_or_its_error(browser, tmp_path, device):
    write(tmp_path, "notes.txt", b"text")
    with serving() as client, visiting(browser, client, device) as page:
        drop(page, tmp_path / "notes.txt", *IMAGES)
        expect(page.get_by_role("status")).to_have_text("Answered 3 of 4 files.")
        answers = ["No answer", *(image.stem for image in IMAGES)]
        expect(page.locator(".tile .answer")).to_have_text(answers)
        expect(page.locator(".tile").first).to_contain_text("not an image")
        expect(page.locator("#answer")).to_have_text("disc")
        page.get_by_role("button", name=IMAGES[2].name).click()
        expect(page.locator("#answer")).to_have_text("triangle")
        expect_heat_map(page, "triangle")
        assert fits(page)


def test_a_dropped_folder_is_read_whole_or_said_to_be_too_large(browser, tmp_path):
    for path in ("few/10.jpg", "few/2.jpg", "few/inner/a.jpg", "few/.DS_Store"):
        write(tmp_path, path, DISC)
    for number in range(201):
        write(tmp_path, f"many/{number}.jpg", b"")
    (tmp_path / "empty").mkdir()
    with serving() as client, visiting(browser, client) as page:
        drop(page, tmp_path / "few", IMAGES[1])
        expect(page.locator(".tile .answer")).to_have_text(["disc"] * 3 + ["square"])
        names = ["few/2.jpg", "few/10.jpg", "few/inner/a.jpg", IMAGES[1].name]
        expect(page.locator(".tile .name")).to_have_text(names)
        drop(page, tmp_path / "empty")
        expect(page.get_by_role("alert")).to_contain_text("holds no files")
        drop(page, tmp_path / "many")
        expect(page.get_by_role("alert")).to_contain_text("the first 200 of these 201 files")
        expect(page.locator(".tile")).to_have_count(200)


def test_a_dark_heat_map_is_not_said_to_have_bright_parts(browser):
    plain = encoded(Image.new("RGB", (90, 90), "red"), "PNG")  # Hiding a part changes nothing.
    with serving() as client, visiting(browser, client) as page:
        choose(page, plain)
        expect(page.get_by_alt_text("No single part matters")).to_be_visible()
        assert "bright" not in page.inner_text("main").lower()


def test_after_a_restart_the_page_names_the_new_model_and_gives_its_answers(browser):
    other = FIXTURES / "fine_tuned/model.onnx"
    service, expected = Service(other, Limits()), Classifier.load(other).predict(DISC)
    with serving() as client:
        page = browser.new_page()
        page.goto(str(client.base_url))
        choose(page, DISC)
        expect_heat_map(page, "disc")
    with serving(service, port=client.base_url.port):
        page.get_by_role("button", name="square").click()
        expect(page.locator("#model")).to_contain_text(service.facts["sha256"][:12])
        expect_heat_map(page, expected.predicted)
        share = page.locator(".class progress").first.evaluate("bar => bar.value")
        assert share == pytest.approx(expected.confidence, abs=1e-5)
        page.close()


def test_the_pages_work_behind_a_path_prefix(browser):
    with serving() as client:
        page, prefix = browser.new_page(), f"{client.base_url}/user/a/proxy/8000/"
        page.route(f"{prefix}**", lambda route: route.continue_(url=stripped(route.request.url)))
        asked = []
        page.on("request", lambda request: asked.append(request.url))

        def stripped(url):
            return url.replace(prefix, f"{client.base_url}/")

        page.goto(prefix)
        choose(page, DISC)
        expect_heat_map(page, "disc")
        page.get_by_role("link", name="The API").click()
        expect(page.locator("pre").first).to_contain_text(f"{prefix}predict")
        assert all(url.startswith((prefix, "blob:")) for url in asked)
        page.close()


def test_an_image_can_be_pasted_and_need_not_suit_the_browser(browser):
    with serving() as client, visiting(browser, client) as page:
        expect(page.locator("#drop")).to_be_visible()
        page.evaluate(PASTE, list(IMAGES[1].read_bytes()))
        expect(page.locator("#answer")).to_have_text(IMAGES[1].stem)
        choose(page, encoded(Image.open(IMAGES[0]), "TIFF"))
        expect_heat_map(page, "disc")
        expect(page.locator("#original")).to_be_hidden()


@pytest.mark.parametrize("device", DEVICES)
def test_labels_stay_text_behind_a_token(browser, tagger, device):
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

        choose(page, encoded(blotches("garish", low=0, high=2).point(lambda level: 255 * level)))
        expect(page.locator("#unfamiliar")).to_be_visible()
