"""The review page in Chromium, from the first click to a retrained model."""

import re

import pytest
from playwright.sync_api import expect

from tests import chromium
from tests.drawing import encoded, shape, write, write_shapes
from tests.project import PREPARE, RESNET, Project
from tests.review.helpers import SELECTED, kind_of, opened, reviewing, saved, selected_path, visit

pytestmark = pytest.mark.slow

browser = chromium.browser
AWKWARD = {"disc": '<img src=x onerror=alert(1)>, "a"', "square": "=1+1 森; é"}
SPLIT = "data/03_model_input/split.csv"


@pytest.fixture
def unlabelled(tmp_path, photos):
    for number in range(30):
        for kind in AWKWARD:
            write(photos, f"<b>é, '{kind}{number}.jpg", encoded(shape(kind, (kind, number))))
    return Project(
        tmp_path / "project", photos, model__name=RESNET, data__labels="none", train__epochs=2
    )


def type_class(page, name):
    page.keyboard.press("/")
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def class_button(page, name):
    return page.locator("#classes").get_by_title(name, exact=True)


def labels_in_split(project):
    return {row["file_path"]: row["class_name"] for row in project.table(SPLIT)}


def test_from_no_labels_to_a_model_by_keyboard_alone(unlabelled, browser):
    named = []
    with reviewing(unlabelled) as (_, address), opened(browser, address) as page:
        saved(page, 0)
        for count in range(1, 25):
            name = AWKWARD[kind_of(selected_path(page))]
            if name in named:
                page.keyboard.press(str(named.index(name) + 1))
            else:
                type_class(page, name)
                named.append(name)
            saved(page, count)
        expect(page.locator("#accuracy")).to_contain_text("of the 4 random images")
        expect(page.locator("#classes span")).to_have_text(named)
        expect(page.locator(".tile:has(.random) .suggestion")).to_have_count(0)

        page.keyboard.press("Control+z")  # Back on the screen before.
        saved(page, 23)
        expect(page.locator(".tile.due")).to_have_count(1)
        page.keyboard.press("Control+Shift+z")
        saved(page, 24)
        page.keyboard.press("]")
        expect(page.locator(".tile.due")).to_have_count(12)
        page.keyboard.press("ArrowDown")
        page.keyboard.press(" ")
        expect(page.locator("#large")).to_contain_text("5 of 12")
        page.keyboard.press("Escape")
        looked_at = selected_path(page)
        page.keyboard.press(".")
        expect(page.locator("#title")).to_have_text("Similar images")
        assert selected_path(page) == looked_at
        page.keyboard.press("Escape")
        expect(page.locator("#title")).to_have_text("Teach")
        page.keyboard.press("Shift+Enter")
        saved(page, 34)

    assert "train" in unlabelled.repro("evaluate")
    assert set(unlabelled.card["classes"]) == set(named)
    assert unlabelled.metrics["test"]["images"] == 4
    labels = labels_in_split(unlabelled)
    assert len(labels) == 34
    assert all(name == AWKWARD[kind_of(path)] for path, name in labels.items())


def test_several_labels_by_mouse_on_a_phone(unlabelled, browser):
    unlabelled.set(data__task="multi")
    with reviewing(unlabelled) as (_, address), opened(browser, address, width=360) as page:
        saved(page, 0)
        tiles = page.locator(".tile")
        paths = [tile.get_attribute("title") for tile in tiles.all()]
        discs = [at for at, path in enumerate(paths) if kind_of(path) == "disc"]
        tiles.first.locator("img").click()
        tiles.last.click(modifiers=["Shift"])
        page.get_by_role("button", name="No label").click()
        saved(page, 12)
        page.get_by_role("button", name="Back").click()
        expect(tiles.first).to_have_attribute("title", paths[0])

        tiles.nth(discs[0]).locator("img").click()
        for at in discs[1:]:
            tiles.nth(at).locator(".pick").click()
        for name in ("round", "scarlet", "wrong"):
            page.locator("#search").fill(name)
            page.get_by_role("button", name=f"Add “{name}”").click()
            expect(class_button(page, name)).to_have_attribute("aria-pressed", "true")
        class_button(page, "wrong").click()
        expect(page.locator(f"{SELECTED} .decided").first).to_have_text("round, scarlet")

        visit(page, "Suggestions")
        count = tiles.count()
        page.get_by_role("button", name=f"Accept {count}").click()
        saved(page, 12 + count)

    unlabelled.stages(*PREPARE, "train")
    assert unlabelled.card["classes"] == ["round", "scarlet"]
    wanted = {"disc": '["round", "scarlet"]', "square": ""}
    assert all(cell == wanted[kind_of(path)] for path, cell in labels_in_split(unlabelled).items())


def test_two_tabs_a_reload_and_a_killed_server_lose_nothing(unlabelled, browser):
    with (
        reviewing(unlabelled) as (server, address),
        opened(browser, address) as page,
        opened(browser, address) as other,
    ):
        saved(page, 0)
        saved(other, 0)
        page.keyboard.type("first\n")
        saved(other, 1)
        expect(other.locator(".decided")).to_have_text("first")
        other.keyboard.press("ArrowRight")
        other.keyboard.press("Delete")
        saved(other, 2)
        other.reload()
        other.get_by_role("button", name="Undo").click()
        saved(other, 1)

        server.kill()
        server.wait()
        for key in "11":
            page.keyboard.press(key)
        expect(page.locator("#notices")).to_contain_text("2 of your decisions")
        with reviewing(unlabelled, address.rpartition(":")[2]):
            saved(page, 3)
            expect(page.locator("#notices")).to_be_empty()
    assert [row["label"] for row in unlabelled.table("corrections.csv")].count("first") == 4


@pytest.mark.parametrize("classes", [2, 200])
def test_from_suspect_labels_to_a_retrained_model(classes, tmp_path, photos, browser):
    disc, square = AWKWARD.values()
    write_shapes(photos, {disc: "disc", square: "square"}, train=20, test=4, unlabelled=0)
    for number in range(classes - 2):
        for each in range(2):
            write(photos, f"train/class {number}/other{each}.jpg")
    misfiled = [f"train/{disc}/square{number}.jpg" for number in (90, 91, 92)]
    for path in [*misfiled, f"test/{disc}/square93.jpg"]:
        write(photos, path, encoded(shape("square", path)))
    project = Project(tmp_path / "project", photos, model__name=RESNET, train__epochs=2)
    project.stages(*PREPARE, "cross_validate", "train", "evaluate", "audit")
    before = project.bytes("data/04_model/weights.safetensors")

    with reviewing(project) as (_, address), opened(browser, address) as page:
        expect(page.locator("#title")).to_have_text("Suspect labels")
        accepted, kept, moved = (page.get_by_role("img", name=path) for path in misfiled)
        page.locator(".tile", has=accepted).locator(".suggestion").click()
        saved(page, 1)
        kept.click()
        page.get_by_role("button", name=re.compile("^Keep =")).click()
        saved(page, 2)
        moved.click()
        last_class = "class 197" if classes == 200 else square
        type_class(page, last_class[1:])
        saved(page, 3)
        page.reload()
        saved(page, 3)
        expect(kept).to_have_count(0)

        visit(page, "Test mistakes")
        page.get_by_role("button", name=f"{disc} taken for {square}").click()
        expect(page.locator(SELECTED)).to_have_attribute("title", f"test/{disc}/square93.jpg")
        page.keyboard.press("Delete")
        saved(page, 4)

    assert "train" in project.repro("train")
    assert project.bytes("data/04_model/weights.safetensors") != before
    assert [labels_in_split(project)[path] for path in misfiled] == [square, disc, last_class]
    rows = {row["file_path"]: row["split"] for row in project.table(SPLIT)}
    assert rows[f"test/{disc}/square93.jpg"] == "excluded"
