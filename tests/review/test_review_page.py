"""The review page in Chromium: a decision reaches only what the user saw and meant."""

import random
import re
import shutil

import pytest
import yaml
from playwright.sync_api import expect

from scenepipe.core import paths
from scenepipe.core.records import Scored, Suspect
from tests import chromium
from tests.drawing import encoded, shape, write, write_shapes
from tests.project import PREPARE, RESNET, Project
from tests.review.helpers import (
    SELECTED,
    Api,
    Server,
    in_file,
    kind_of,
    opened,
    ready,
    reviewing,
    saved,
    selected_path,
    visit,
)

pytestmark = pytest.mark.slow

browser = chromium.browser
AWKWARD = {"disc": '<img src=x onerror=alert(1)>, "a"', "square": "=1+1 森; é"}
SPLIT = "data/03_model_input/split.csv"


@pytest.fixture
def unlabelled(tmp_path, photos):
    for number in range(40):
        for kind in AWKWARD:
            write(photos, f"<b>é, '{kind}{number}.jpg", encoded(shape(kind, (kind, number))))
    return Project(
        tmp_path / "project", photos, model__name=RESNET, data__labels="none", train__epochs=2
    )


@pytest.fixture
def started(unlabelled):
    """Twelve images are labelled. Key 1 is disc, and key 2 is square."""
    api = Api(unlabelled)
    api.decide(sorted(api.images("active"), key=lambda tile: kind_of(tile["path"])))
    return unlabelled


def type_class(page, name):
    page.keyboard.press("/")
    page.keyboard.type(f"{name}\n")


def hold(page, key):
    """A key that goes down again without coming up is what a held one sends."""
    for _ in range(15):
        page.keyboard.down(key)
        page.wait_for_timeout(50)
    page.keyboard.up(key)


def double_click(page, button):
    """Slow enough for the first click to have put something else under the pointer."""
    button.click()
    page.wait_for_timeout(100)
    ready(page)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    ready(page)


def class_button(page, name):
    return page.locator("#classes").get_by_title(name, exact=True)


def tile(page, path):
    return page.locator(".tile", has=page.get_by_role("img", name=path, exact=True))


def chips(page, kind):
    """What each tile that has such a chip says in it."""
    script = "chips => chips.map(chip => [chip.closest('.tile').title, chip.textContent])"
    found = page.eval_on_selector_all(f".tile {kind}", script)
    return {path: text.rstrip("?").replace("excluded", "exclude") for path, text in found}


def labels_in_split(project):
    return {row["file_path"]: row["class_name"] for row in project.table(SPLIT)}


def test_from_no_labels_to_a_model_by_keyboard_alone(unlabelled, browser):
    named = []
    with reviewing(unlabelled) as (_, address), opened(browser, address, 1920) as page:
        for count in range(1, 13):
            name = AWKWARD[kind_of(selected_path(page))]
            if name in named:
                page.keyboard.press(str(named.index(name) + 1))
            else:
                type_class(page, name)
                named.append(name)
            saved(page, count)
        expect(page.locator("#classes span")).to_have_text(named)
        expect(page.locator(".tile:has(.random) .suggestion")).to_have_count(0)

        page.keyboard.press("Control+z")  # Back on the screen before.
        saved(page, 11)
        expect(page.locator(".tile.due")).to_have_count(1)
        page.keyboard.press("Control+Shift+z")
        saved(page, 12)
        page.keyboard.press("]")
        expect(page.locator(".tile.due")).to_have_count(12)
        page.keyboard.press("ArrowDown")
        page.keyboard.press(" ")
        expect(page.locator("#large")).to_contain_text("5 of 12")
        page.reload()
        expect(page.locator("#large")).to_contain_text("5 of 12")
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="Accept 10")).to_be_visible()
        ready(page)
        suggested = chips(page, ".suggestion")
        page.keyboard.press("Shift+Enter")
        saved(page, 22)

    unlabelled.stages(*PREPARE, "cross_validate", "train", "evaluate")
    assert set(unlabelled.card["classes"]) == set(named)
    assert unlabelled.metrics["test"]["images"] == 2
    labels = labels_in_split(unlabelled)
    assert len(labels) == 22
    assert labels == {path: AWKWARD[kind_of(path)] for path in labels} | suggested


def test_a_double_click_or_a_held_key_makes_one_decision(started, browser):
    with Server(started) as server, opened(browser, server.address) as page:
        exclude = page.get_by_role("button", name="Exclude")
        actions = [
            lambda: class_button(page, "disc").dblclick(),
            lambda: double_click(page, exclude),
            lambda: hold(page, "Enter"),
            lambda: hold(page, "1"),
            lambda: (exclude.focus(), hold(page, "Enter")),
        ]
        for count, action in enumerate(actions, 13):
            action()
            saved(page, count)
            assert len(in_file(started)) == count

        page.set_viewport_size({"width": 900, "height": 600})
        visit(page, "Suggestions")
        shown = page.locator(".tile").count()
        chip = page.locator("#parts [aria-pressed=true] small")
        before = int(chip.text_content())
        page.keyboard.press("Delete")
        expect(chip).to_have_text(str(before - 1))
        double_click(page, page.get_by_role("button", name=f"Accept {shown - 1}"))
        saved(page, 17 + shown)
        assert len(in_file(started)) == 17 + shown


def test_similar_accepts_only_what_was_in_sight_and_leaves_no_cursor_on_it(started, browser):
    with Server(started) as server, opened(browser, server.address, 900, 600) as page:
        first = selected_path(page)
        page.keyboard.press(".")
        expect(page.locator("#title")).to_have_text("Similar images")
        expect(page.locator("[data-do=finish]")).to_be_visible()
        ready(page)
        in_sight = page.eval_on_selector_all(
            ".tile:has(.suggestion)",
            """tiles => tiles.filter(tile => tile.getBoundingClientRect().bottom - 15 <
                document.querySelector("footer").offsetTop).map(tile => tile.title)""",
        )
        before = in_file(started)
        assert len(in_sight) < page.locator(".suggestion").count()
        page.keyboard.press("Shift+Enter")
        expect(page.locator("#saved")).to_contain_text("Saved. Accepted")
        assert {first} < in_file(started).keys() - before.keys() <= set(in_sight)

        page.keyboard.press("Escape")
        expect(page.locator("#title")).to_have_text("Active learning")
        ready(page)
        assert selected_path(page) not in in_file(started)


def test_typing_gives_what_was_typed_and_classes_can_be_mended(started, browser):
    with (
        Server(started) as server,
        opened(browser, server.address) as page,
        opened(browser, server.address) as other,
    ):
        for count, text in enumerate(["t-shirt", "shirt", "3/4 sleeve", "exclude"], 13):
            path = selected_path(page)
            page.keyboard.type(f"{text}\n", delay=20)
            saved(page, count)
            assert in_file(started)[path] == text
        page.keyboard.type("squ\n")
        expect(page.locator("#question")).to_be_visible()
        path = selected_path(page)
        page.keyboard.press("Enter")
        saved(page, 17)
        assert in_file(started)[path] == "square"

        page.keyboard.type("12.jpg\n", delay=20)
        expect(page.locator(".tile .name")).to_have_text([re.compile("12.jpg$")] * 2)
        assert len(in_file(started)) == 17

        for name, new_name, button in [
            ("t-shirt", "shirt", "Merge into shirt"),
            ("shirt", "top", "Rename"),
            ("3/4 sleeve", "", "Remove the class"),
        ]:
            page.get_by_label(f"Rename, merge or remove {name}", exact=True).click()
            page.keyboard.type(new_name)
            page.get_by_role("dialog").get_by_role("button", name=button).click()
            expect(class_button(page, name)).to_have_count(0)
        for tab in (page, other):
            expect(tab.locator("#classes .give")).to_contain_text(["1disc", "2square", "3top2"])
        assert set(in_file(started).values()) == {"disc", "square", "top", "exclude"}


def test_a_name_whose_first_digit_was_taken_for_a_number_key_is_offered_whole(started, browser):
    with Server(started) as server, opened(browser, server.address) as page:
        before, path = in_file(started), selected_path(page)
        page.keyboard.press("1")
        saved(page, 13)
        page.keyboard.type("/2 sleeve\n")
        expect(page.locator("#question")).to_be_visible()
        page.keyboard.press("Enter")
        expect(page.locator("#saved")).to_have_text("Saved. 1/2 sleeve, 1 image")
        assert in_file(started) == before | {path: "1/2 sleeve"}

        page.keyboard.press("2")
        saved(page, 14)
        page.keyboard.type("coat\n")  # A word of its own needs no question.
        saved(page, 15)
        assert list(in_file(started).values())[-2:] == ["square", "coat"]


def test_decisions_are_held_while_they_cannot_be_saved(started, browser):
    file = started / "corrections.csv"
    with Server(started) as server, opened(browser, server.address) as page:
        readable = file.read_bytes()
        file.write_bytes(readable + "café.jpg,disc\n".encode("latin-1"))
        for count in (1, 2):
            page.keyboard.press("1")
            expect(page.locator("#saved")).to_have_text(f"{count} not saved")
        expect(page.locator("#notices")).to_contain_text("Not saved. corrections.csv is not UTF-8")
        page.reload()
        expect(page.locator("#saved")).to_have_text("2 not saved")
        expect(page.locator(".unsaved")).to_have_count(2)
        expect(page.locator(".decided")).to_have_count(0)
        file.write_bytes(readable)
        saved(page, 14)

        server.stop()
        last = selected_path(page)
        page.keyboard.press("2")
        expect(page.locator("#notices")).to_contain_text("1 of your decisions")
        server.start()
        saved(page, 15)
        expect(page.locator("#notices")).to_be_empty()

        server.stop()
        server.start()
        visit(page, "Decisions")
        assert selected_path(page) == last
        page.get_by_role("button", name="Take back").click()
        saved(page, 14)
        visit(page, "Unlabelled")
        assert last not in in_file(started)
        expect(page.locator("#views a", has_text="Active learning")).to_contain_text("66")


@pytest.mark.parametrize("size", [(360, 740), (740, 340)], ids=["upright", "sideways"])
def test_multi_label_by_mouse_on_a_phone(unlabelled, browser, size):
    unlabelled.set(data__task="multi")
    with Server(unlabelled) as server, opened(browser, server.address, *size) as page:
        tiles = page.locator(".tile")
        assert page.locator("#sheet").bounding_box()["height"] > 240
        expect(tiles.first).to_be_in_viewport(ratio=1)
        names = [each.get_attribute("title") for each in tiles.all()]
        page.get_by_role("button", name="No label").click()
        saved(page, 1)
        tiles.nth(2).locator(".pick").click()
        for name in ("round", "scarlet", "wrong"):
            page.locator("#search").fill(name)
            page.get_by_role("button", name=f"Add “{name}”").click()
            expect(class_button(page, name)).to_have_attribute("aria-pressed", "true")
        class_button(page, "wrong").click()
        expect(page.locator(f"{SELECTED} .decided")).to_have_text(["round, scarlet"] * 2)
    both = '["round", "scarlet"]'
    assert in_file(unlabelled) == {names[0]: "[]", names[1]: both, names[2]: both}


def test_a_duplicate_changes_only_after_it_is_shown(tmp_path, photos, browser):
    write_shapes(photos, train=3, test=1, unlabelled=0)
    [original] = (photos / "test/disc").iterdir()
    shutil.copy(original, photos / "train/disc/leak0.jpg")
    shutil.copy(photos / "train/square/square0.jpg", photos / "train/disc/misfiled0.jpg")
    project = Project(tmp_path / "project", photos, model__name="simple_cnn")
    with Server(project) as server, opened(browser, server.address) as page:
        visit(page, "Duplicates")
        dialog, test_path = page.get_by_role("dialog"), f"test/disc/{original.name}"
        tile(page, "train/disc/leak0.jpg").click()
        page.keyboard.press("Delete")
        expect(dialog).to_contain_text(f"disc → excluded{test_path}")
        dialog.get_by_role("button", name="Only the selected").click()
        saved(page, 2)
        assert in_file(project) == {"train/disc/leak0.jpg": "exclude", test_path: "disc"}

        tile(page, "train/disc/misfiled0.jpg").click()
        hold(page, "=")
        expect(dialog).to_contain_text("square → disc")
        page.keyboard.press("Escape")
        ready(page)
        expect(page.locator(".tile.due")).to_have_count(2)
        assert len(in_file(project)) == 2
        page.keyboard.press("=")
        dialog.get_by_role("button", name="Only the selected").click()
        saved(page, 4)
        visit(page, "Duplicates")
        expect(page.locator("#grid h2")).to_have_text("Set 1: 2 images, whose labels conflict")


def test_from_suspect_labels_to_a_new_split(tmp_path, photos, browser):
    disc, square = AWKWARD.values()
    write_shapes(photos, {disc: "disc", square: "square"}, train=20, test=4, unlabelled=0)
    misfiled = [f"train/{disc}/square{number}.jpg" for number in (90, 91, 92)]
    mistakes = [f"test/{disc}/square{number}.jpg" for number in (93, 94)]
    for path in misfiled + mistakes:
        write(photos, path, encoded(shape("square", path)))
    project = Project(tmp_path / "project", photos, model__name="simple_cnn")
    hashes = {path: row["sha256"] for path, row in project.split().items()}
    wrong = [Scored(path, hashes[path], (disc,), (square,), 0.9) for path in mistakes]
    paths.SCORED["test"].write(project.root, wrong)
    ranking = [Suspect(path, (disc,), (square,), 0.9, hashes[path]) for path in misfiled]
    path = f"train/{disc}/disc0.jpg"
    ranking.append(Suspect(path, (disc,), (square,), 0.3, hashes[path], suspect=False))
    paths.SUSPECTS.write(project.root, ranking)
    many = "".join(f"(new class),class {number}\n" for number in range(200))
    (project / "corrections.csv").write_text(f"file_path,label\n{many}")

    with Server(project) as server, opened(browser, server.address) as page:
        expect(page.locator("#title")).to_have_text("Suspect labels")
        expect(page.locator(".tile")).to_have_count(3)
        accepted, moved, kept = (tile(page, path) for path in misfiled)
        accepted.locator(".suggestion").dblclick()
        saved(page, 1)
        moved.locator("img").click()
        type_class(page, "class 197")
        saved(page, 2)
        kept.locator("img").click()
        page.get_by_role("button", name=re.compile("^Keep =")).click()
        saved(page, 3)

        visit(page, "Test mistakes")
        cell = page.get_by_role("button", name=f"{disc} taken for {square}")
        expect(cell).to_have_text("2")
        excluded = selected_path(page)
        page.keyboard.press("Delete")
        expect(cell).to_have_text("1")

    rows = project.split()
    assert [rows[path]["class_name"] for path in misfiled] == [square, "class 197", disc]
    assert (rows[excluded]["split"], rows[excluded]["corrected_in"]) == ("excluded", "test")


def test_the_file_holds_what_the_page_shows_through_random_actions(started, browser):
    """Meanwhile the server restarts, and DVC runs the stage that reads the file."""
    stages = yaml.safe_load((started / "dvc.yaml").read_text())["stages"]
    first_two = {name: stages[name] for name in ("build_annotations", "split")}
    (started / "dvc.yaml").write_text(yaml.safe_dump({"stages": first_two}))
    choose, labels = random.Random(0).choice, {"1": "disc", "2": "square", "Delete": "exclude"}
    keys = [*labels, *labels, "Enter", "Shift+Enter", "Shift+Delete", "Control+z", "]"]
    keys += ["ArrowLeft", "ArrowLeft", "Shift+ArrowRight", "reload", "restart"]

    def titles(selector):
        return page.eval_on_selector_all(selector, "tiles => tiles.map(tile => tile.title)")

    meant, undoable = in_file(started), []
    with Server(started) as server, opened(browser, server.address) as page:
        for step in range(36):
            if step == 6:
                repro = started.start("dvc", "repro")
            page.wait_for_timeout(700)  # Time to see any new suggestions.
            key, selected, suggested = choose(keys), titles(SELECTED), chips(page, ".suggestion")
            before = meant.copy()
            if key in labels:
                meant |= dict.fromkeys(selected, labels[key])
            elif key.endswith("Enter"):
                accepted = selected if key == "Enter" else suggested
                meant |= {path: suggested[path] for path in accepted if path in suggested}
            elif key == "Shift+Delete":
                meant = {path: label for path, label in meant.items() if path not in selected}
            elif key == "Control+z" and undoable:
                meant = before = undoable.pop()
            if meant != before or (key in labels and selected):
                undoable.append(before)

            if key == "restart":
                server.stop()
                server.start()
                undoable.clear()
            elif key == "reload":
                page.reload()
            else:
                page.keyboard.press(key)
            expect(page.locator("#classes .highlighted")).to_have_count(0)
            saved(page, len(meant))
            assert in_file(started) == meant, (step, key)
            on_screen = {path: meant[path] for path in titles(".tile") if path in meant}
            assert chips(page, ":is(.decided, .excluded)") == on_screen, (step, key)
    output = repro.communicate()[0]
    assert repro.returncode == 0, output
