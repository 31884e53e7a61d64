"""The review page's decisions: saved whole, undone, and merged with edits by hand."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.corrections import file as corrections_file
from scenepipe.data.corrections.decisions import Mark
from scenepipe.data.corrections.file import UnavailableError
from scenepipe.review.collection import Collection
from scenepipe.review.edits import Verdict
from scenepipe.review.session import Session
from tests.corrections.test_corrections import PETS, image, sha, unlabelled

IMAGES = [*PETS, *(unlabelled(f"new/{n}.jpg") for n in range(40))]
IMAGES += [unlabelled("new/copy.jpg", "new/0.jpg")]
IMAGES += [image(path, "twins") for path in ("cat/a.jpg", "cat/b.jpg", "dog/c.jpg")]
BY_PATH = {each.file_path: each for each in IMAGES}


class Page:
    """A session without features, and shorthand for what the page sends."""

    def __init__(self, root, task="single"):
        self.root, self.task, self.file = root, task, root / "corrections.csv"
        self.session = Session(root, Collection(None, IMAGES, task, [], None, whole=True))

    def do(self, paths, action, *labels, duplicates="ask", **how):
        verdicts = [Verdict(BY_PATH[path], action, labels, **how) for path in paths.split()]
        return self.session.decide(verdicts, duplicates)

    @property
    def state(self):
        decisions = self.session.snapshot().decisions.values()
        return {each.file_path: (each.labels, each.marks) for each in decisions}

    @property
    def labels(self):
        return {path: labels and ",".join(labels) for path, (labels, _) in self.state.items()}

    @property
    def classes(self):
        return list(self.session.class_sizes())

    def restarted(self):
        return Page(self.root, self.task)


@pytest.fixture
def page(tmp_path):
    (tmp_path / "corrections.csv").write_text("file_path,label\n")
    return Page(tmp_path)


def test_the_file_says_what_was_decided_and_how_with_the_newest_last(page):
    page.do("cat/2.jpg cat/1.jpg", "keep")
    page.do("new/1.jpg", "label", "owl", random=True)
    page.do("new/2.jpg", "exclude")
    page.do("new/3.jpg", "keep")
    page.do("cat/2.jpg", "label", "dog")
    assert page.file.read_text().splitlines() == [
        "file_path,label,sha256,review_marks,saved_label",
        f"cat/1.jpg,cat,{sha('cat/1.jpg')},kept",
        "(new class),owl",
        f"new/1.jpg,owl,{sha('new/1.jpg')},random,owl",
        f"new/2.jpg,exclude,{sha('new/2.jpg')},chosen",
        f"new/3.jpg,[],{sha('new/3.jpg')},unlabelled kept",
        f"cat/2.jpg,dog,{sha('cat/2.jpg')},changed",
    ]
    assert page.restarted().state == page.state
    assert page.classes == ["cat", "dog", "fox", "owl"]


def test_a_chosen_image_never_becomes_random_and_a_changed_random_one_is_marked(page):
    page.do("new/0.jpg", "label", "cat")
    page.do("new/1.jpg", "label", "cat", random=True)
    page.do("new/copy.jpg new/1.jpg", "label", "dog", random=True)
    assert page.state["new/copy.jpg"] == (("dog",), Mark.CHOSEN | Mark.CHANGED)
    page.do("new/1.jpg", "keep")
    assert page.state["new/1.jpg"] == (("dog",), Mark.RANDOM | Mark.CHANGED)


@pytest.mark.parametrize("start", ["file_path,label\n", "2,dog\n", "label;note;path\n"])
@pytest.mark.parametrize(("typed", "labels"), [("dog", ("dog",)), ("exclude", None)])
def test_a_random_label_that_is_edited_in_place_counts_as_changed(page, start, typed, labels):
    page.file.write_text(start)
    page.do("new/1.jpg", "label", "cat", random=True)
    assert page.restarted().state["new/1.jpg"] == (("cat",), Mark.RANDOM)
    page.file.write_text(page.file.read_text().replace("cat", typed, 1))
    assert page.restarted().state["new/1.jpg"] == (labels, Mark.RANDOM | Mark.CHANGED)


def test_a_bad_row_is_named_by_its_present_line_until_a_decision_mends_it(page):
    page.file.write_text("cat/1.jpg,dog\ncat/2.jpg,dgo\n")
    page.do("cat/1.jpg", "keep")
    assert [problem[:11] for problem in page.session.problems()] == ["line 1: dgo"]
    page.do("cat/2.jpg", "label", "dog")
    assert page.session.problems() == []


def test_further_labels_at_the_first_look_are_no_change(tmp_path):
    page = Page(tmp_path, "multi")
    for name in ("cat", "dog"):
        page.do("new/1.jpg", "add", name, random=True, continued=True)
    assert page.state["new/1.jpg"] == (("cat", "dog"), Mark.RANDOM)
    page.restarted().do("new/1.jpg", "add", "fox", random=True)
    assert page.state["new/1.jpg"] == (("cat", "dog", "fox"), Mark.RANDOM | Mark.CHANGED)


def test_an_image_that_was_seen_but_not_labelled_counts_as_chosen_later(page):
    page.file.write_text("new/1.jpg,exclude\n")
    page.do("new/2.jpg", "keep")
    page.do("new/1.jpg new/2.jpg", "label", "cat", random=True)
    assert set(page.state.values()) == {(("cat",), Mark.CHOSEN)}


@pytest.mark.parametrize(
    ("action", "effects", "changed"),
    [
        ("exclude", {"cat/b.jpg": None}, {"cat/a.jpg": None, "cat/b.jpg": None}),
        ("keep", {"dog/c.jpg": ("cat",)}, {"dog/c.jpg": "cat"}),
    ],
)
def test_a_duplicate_changes_only_after_the_user_is_asked(page, action, effects, changed):
    def differing():
        given = {path: BY_PATH[path].labels[0] for path in page.labels}
        return {path: label for path, label in page.labels.items() if label != given[path]}

    asked = page.do("cat/a.jpg", action)
    assert {each.image.file_path: each.after for each in asked} == effects
    assert page.state == {}
    step = page.do("cat/a.jpg", action, duplicates="spare")
    assert differing().keys() <= {"cat/a.jpg"}
    page.session.undo(step)
    page.do("cat/a.jpg", action, duplicates="change")
    assert differing() == changed


def test_any_decision_can_be_taken_back_after_a_restart_and_is_then_not_missing(page):
    page.file.write_text("cat/1.jpg,dog\n")
    page.do("new/0.jpg", "label", "cat")
    page.do("new/1.jpg", "label", "cat", random=True)
    page = page.restarted()
    page.do("cat/1.jpg new/copy.jpg new/1.jpg", "take back")
    assert (page.state, page.session.corrections.missing()) == ({}, [])
    assert page.session.snapshot().open.sum() == 41


def test_a_class_is_renamed_merged_and_removed(page):
    page.do("new/1.jpg", "label", "olw", random=True)
    page.do("new/2.jpg cat/1.jpg", "label", "dgo")
    page.do("new/3.jpg cat/2.jpg", "label", "oops")
    before = page.state, page.classes

    steps = [page.session.edit_class(*names) for names in [("olw", "owl"), ("dgo", "dog")]]
    assert page.classes == ["cat", "dog", "fox", "owl", "oops"]
    assert page.state["new/1.jpg"] == (("owl",), Mark.RANDOM)
    steps += [page.session.edit_class(name, None) for name in ("oops", "fox")]
    labels = {"new/1.jpg": "owl", "new/2.jpg": "dog", "cat/1.jpg": "dog", "fox/4.jpg": None}
    for each in (page, page.restarted()):
        assert (each.labels, each.classes) == (labels, ["cat", "dog", "owl"])
    for step in reversed(steps):
        page.session.undo(step)
    assert (page.state, page.classes) == before


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (("cat", "dog"), "exactly one label"),
        (("Exclude",), "cannot be a new class"),
        (("two\nlines",), "on one line"),
    ],
)
def test_one_bad_verdict_saves_none(page, labels, cause):
    verdicts = [Verdict(IMAGES[0], "label", ("owl",)), Verdict(IMAGES[1], "label", labels)]
    with pytest.raises(ScenepipeError, match=cause):
        page.session.decide(verdicts, "ask")
    assert page.file.read_text() == "file_path,label\n"
    assert (page.state, page.classes) == ({}, ["cat", "dog", "fox"])


def test_a_file_that_another_program_holds_open_takes_the_decision_later(page, monkeypatch):
    def held(path, data):
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(corrections_file, "write_bytes", held)
        with pytest.raises(UnavailableError, match="Access is denied"):
            page.do("new/1.jpg", "label", "owl")
    assert (page.state, page.session.corrections.missing()) == ({}, [])
    page.do("new/1.jpg", "label", "owl")
    assert page.restarted().labels == {"new/1.jpg": "owl"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_rows_columns_and_encoding_of_a_user_stay(page, encoding):
    lines = ["Zoë's fixes", "note;label;path", "née;dog;1", "", "oops;dgo;cat/2.jpg", ";exclude;4"]
    page.file.write_bytes("\r\n".join(lines).encode(encoding))
    page.do("cat/1.jpg", "label", "fox")
    lines[1:3] = [f"{lines[1]};sha256;review_marks"]
    lines += [f"née;fox;cat/1.jpg;{sha('cat/1.jpg')};changed", ""]
    assert page.file.read_bytes() == "\r\n".join(lines).encode(encoding)
    assert [problem[8:22] for problem in page.session.problems()] == ["dgo is neither"]


def test_an_undo_is_no_loss_and_spares_later_decisions(page):
    first = page.do("new/1.jpg", "label", "cat")
    second = page.do("new/1.jpg new/2.jpg new/3.jpg", "label", "owl")
    page.file.write_text(page.file.read_text().replace("new/3.jpg,owl", "new/3.jpg,dog"))
    assert not page.session.undo(second)
    assert page.labels == {"new/1.jpg": "cat", "new/3.jpg": "dog"}
    assert page.session.undo(first)
    assert (page.labels, page.session.corrections.missing()) == ({"new/3.jpg": "dog"}, [])
    assert "owl" not in page.file.read_text()


def test_a_file_that_is_put_back_is_restored_with_its_marks_and_classes(page):
    page.do("cat/1.jpg", "label", "dog")
    older = page.file.read_bytes()
    page.do("cat/1.jpg new/1.jpg", "label", "owl")
    wanted = page.state
    page.file.write_bytes(older)
    assert len(page.session.corrections.restore()) == 2
    assert (page.state, page.session.problems()) == (wanted, [])


STAGE = """
import shutil, time
shutil.copy("corrections.csv", "read.csv")
time.sleep(1)
"""


@pytest.mark.slow
def test_a_decision_made_while_a_stage_reads_the_file_is_not_taken_for_applied(project):
    stage = {"cmd": "python stage.py", "deps": ["corrections.csv"]}
    (project / "stage.py").write_text(STAGE)
    (project / "dvc.yaml").write_text(json.dumps({"stages": {"read": stage}}))
    with project.start("dvc", "repro") as repro:
        while not (project / "read.csv").exists() and repro.poll() is None:
            time.sleep(0.02)
        Page(project.root).do("cat/1.jpg", "exclude")
        output = repro.communicate()[0]
    assert repro.returncode == 0, output
    assert "corrections.csv" in project.run("dvc", "status")


def test_two_servers_with_several_threads_lose_nothing(page):
    pages = [page, page.restarted()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: pages[n % 2].do(f"new/{n}.jpg", "label", "cat"), range(40)))
    assert (len(page.state), page.session.corrections.missing()) == (41, [])


NAMES = [
    "cat",
    "Cat",
    "=1",
    "-cat",
    'a,"b;',
    "a b",
    "[]",
    '["cat"]',
    "random",
    "猫",
    "4-6",
    "07",
    "7",
]
PATHS = [
    "cat/1.jpg",
    "dog/3.jpg",
    "new/0.jpg",
    "new/1.jpg",
    "new/copy.jpg",
    "cat/a.jpg",
    "dog/c.jpg",
]
STARTS = [
    "",
    "cat/1.jpg,dog\nnew/1.jpg,owl\ndog/3.jpg,owl",
    "file_path,label\ncat/1.jpg,cat,dog,0.9\n1,dog\n",
    "file_path\tgiven\tsuggested\tscore\ncat/1.jpg\texclude\tdog\t0.9\ndog/3.jpg\tcat\n",
    "path;label;sha256;review_marks;note\nnew/1.jpg;dog;;random;hm\n",
    "path,label,review_marks\nnew/1.jpg,dog,random\n",
    "path,sha256,label\ncat/1.jpg,,dog\n",
]


@settings(max_examples=50)
@given(st.sampled_from(STARTS), st.sampled_from(["single", "multi"]), st.data())
def test_whatever_is_decided_is_read_back_and_can_be_undone(tmp_path_factory, start, task, data):
    def draw(choices):
        return data.draw(st.sampled_from(choices))

    page, done = Page(tmp_path_factory.mktemp("project"), task), []
    page.file.write_text(start)
    actions = ["label", "keep", "exclude", "take back", "class"]
    for _ in range(4):
        before, action = page.state, draw(actions + ["add", "remove"] * (task == "multi"))
        if action == "class":
            step = page.session.edit_class(draw(page.classes), draw([None, *NAMES]))
        else:
            how = {"duplicates": draw(["change", "spare"]), "random": draw([False, True])}
            step = page.do(draw(PATHS), action, draw(NAMES), **how)
        done.append((before, step))
        if not page.classes:
            break
    while done:
        anew = page.restarted()
        assert (anew.state, anew.session.problems()) == (page.state, [])
        assert anew.session.corrections.missing() == []
        before, step = done.pop()
        page.session.undo(step)
        assert page.state == before
