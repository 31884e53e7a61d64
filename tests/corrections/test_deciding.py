"""The review page's decisions: saved whole, undone, and merged with edits by hand."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.corrections import file as correction_file
from scenepipe.data.corrections.deciding import Choice, Decider
from scenepipe.data.corrections.decisions import KEEP, Edit, Mark
from tests.corrections.test_corrections import PETS, sha, unlabelled
from tests.project import ROOT

pytestmark = pytest.mark.slow

FILE = Path("corrections.csv")
IMAGES = [*PETS, *(unlabelled(f"new/{n}.jpg") for n in range(40))]
IMAGES.append(unlabelled("new/copy.jpg", "new/0.jpg"))


@pytest.fixture
def decider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FILE.write_text("file_path,label\n")
    return Decider(IMAGES, "single")


def state(decider):
    return {path: (each.labels, each.marks) for path, each in decider.current().items()}


def test_the_file_says_what_was_decided_and_how(decider):
    decider.decide([Choice("cat/1.jpg", KEEP), Choice("cat/2.jpg", ("dog",))])
    decider.decide([Choice("new/1.jpg", ("owl",), random=True), Choice("new/2.jpg", None)])
    decider.decide([Choice("new/3.jpg", KEEP)])
    assert FILE.read_text().splitlines() == [
        "file_path,label,sha256,review_marks",
        f"cat/1.jpg,cat,{sha('cat/1.jpg')},kept",
        f"cat/2.jpg,dog,{sha('cat/2.jpg')},changed",
        "(new class),owl",
        f"new/1.jpg,owl,{sha('new/1.jpg')},random",
        f"new/2.jpg,exclude,{sha('new/2.jpg')},chosen",
        f"new/3.jpg,[],{sha('new/3.jpg')},unlabelled kept",
    ]
    assert state(Decider(IMAGES, "single")) == state(decider)
    assert decider.classes() == ["cat", "dog", "fox", "owl"]
    assert (decider.lookalike("Owls"), decider.lookalike("owl")) == ("owl", None)


def test_a_chosen_image_and_its_copies_never_become_random_and_a_random_one_stays_so(decider):
    decider.decide([Choice("new/0.jpg", ("cat",)), Choice("new/1.jpg", ("cat",), random=True)])
    decider.decide([Choice(f"new/{name}.jpg", ("dog",), random=True) for name in ("copy", 1)])
    assert state(decider)["new/copy.jpg"] == (("dog",), Mark.CHOSEN | Mark.CHANGED)
    assert state(decider)["new/1.jpg"] == (("dog",), Mark.RANDOM)
    for labels in (("fox",), KEEP):
        decider.decide([Choice("new/1.jpg", labels)])
        assert state(decider)["new/1.jpg"] == (("fox",), Mark.RANDOM | Mark.CHANGED)


def test_an_image_that_was_seen_but_not_labelled_counts_as_chosen_later(decider):
    FILE.write_text("new/1.jpg,exclude\n")
    decider.decide([Choice("new/2.jpg", KEEP)])
    decider.decide([Choice(f"new/{n}.jpg", ("cat",), random=True) for n in (1, 2)])
    assert set(state(decider).values()) == {(("cat",), Mark.CHOSEN)}


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (Choice("../elsewhere.jpg", ("cat",)), "no image"),
        (Choice("new/2.jpg", ("cat", "dog")), "exactly one label"),
        (Choice("new/2.jpg", ("Exclude",)), "cannot be a new class"),
        (Choice("new/2.jpg", ("two\nlines",)), "on one line"),
        (Choice("new/2.jpg", ("",)), "needs a name"),
    ],
)
def test_one_bad_choice_saves_none(decider, choice, cause):
    with pytest.raises(ScenepipeError, match=cause):
        decider.decide([Choice("new/1.jpg", ("owl",)), choice])
    assert FILE.read_text() == "file_path,label\n"
    assert (decider.current(), decider.classes()) == ({}, ["cat", "dog", "fox"])


def test_a_failed_write_leaves_no_trace(decider, monkeypatch):
    def full(path, data):
        raise OSError("No space left")

    with monkeypatch.context() as patch:
        patch.setattr(correction_file, "write_bytes", full)
        with pytest.raises(ScenepipeError, match="No space left"):
            decider.decide([Choice("new/1.jpg", ("owl",))])
    assert (decider.current(), decider.lost()) == ({}, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_rows_columns_and_encoding_of_a_user_stay(decider, encoding):
    decider.current()
    lines = ["Zoë's fixes", "note;label;path", "née;dog;1", "", "oops;dgo;cat/2.jpg", ";exclude;4"]
    FILE.write_bytes("\r\n".join(lines).encode(encoding))
    decider.decide([Choice("cat/1.jpg", ("fox",)), Choice("new/1.jpg", ("cat",))])
    lines[1:3] = [
        f"{lines[1]};sha256;review_marks",
        f"née;fox;cat/1.jpg;{sha('cat/1.jpg')};changed",
    ]
    lines += [f";cat;new/1.jpg;{sha('new/1.jpg')};chosen", ""]
    assert FILE.read_bytes() == "\r\n".join(lines).encode(encoding)
    assert [problem[:22] for problem in decider.problems()] == ["line 5: dgo is neither"]


def test_an_undo_is_no_loss_and_spares_later_decisions(decider):
    first = decider.decide([Choice("new/1.jpg", ("cat",))])
    second = decider.decide([Choice(f"new/{n}.jpg", ("owl",)) for n in (1, 2, 3)])
    FILE.write_text(FILE.read_text().replace("new/3.jpg,owl", "new/3.jpg,dog"))
    assert decider.undo(second) == ["new/1.jpg", "new/2.jpg"]
    assert decider.current()["new/1.jpg"].labels == ("cat",)
    decider.undo(first)
    assert state(decider) == {"new/3.jpg": (("dog",), Mark.CHOSEN)}
    assert decider.lost() == []
    assert "owl" not in FILE.read_text()


def test_a_file_that_is_put_back_is_restored_with_its_marks_and_classes(decider):
    decider.decide([Choice("cat/1.jpg", ("dog",))])
    older = FILE.read_bytes()
    decider.decide([Choice("cat/1.jpg", ("owl",)), Choice("new/1.jpg", ("owl",))])
    wanted = state(decider)
    FILE.write_bytes(older)
    assert len(decider.lost()) == len(decider.restore()) == 2
    assert (state(decider), decider.problems()) == (wanted, [])


def test_two_tabs_each_add_a_label(decider):
    for name in ("dog", "owl"):
        Decider(IMAGES, "multi").decide([Choice("cat/1.jpg", Edit(add=(name,)))])
    assert Decider(IMAGES, "multi").current()["cat/1.jpg"].labels == ("cat", "dog", "owl")


OTHER_SERVER = """
decider = Decider(IMAGES, "single")
print(flush=True)
for n in range(20, 40):
    decider.decide([Choice(f"new/{n}.jpg", ("dog",))])
"""


def test_threads_and_processes_lose_nothing(decider, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with subprocess.Popen([sys.executable, "-c", OTHER_SERVER], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(decider.decide, ([Choice(f"new/{n}.jpg", ("cat",))] for n in range(20))))
    assert len(decider.current()) == 41
    assert decider.lost() == []


NAMES = st.sampled_from(
    ["cat", "Cat", "=1", "-cat", 'a,"b;', "a b", "[]", '["cat"]', "random", "猫"]
)
PATHS = st.sampled_from(["cat/1.jpg", "dog/3.jpg", "new/0.jpg", "new/1.jpg", "new/copy.jpg"])
STARTS = [
    "",
    "cat/1.jpg,dog\nnew/1.jpg,owl\ndog/3.jpg,owl",
    "file_path,label\ncat/1.jpg,cat,dog,0.9\n1,dog\n",
    "file_path\tgiven\tsuggested\tscore\ncat/1.jpg\texclude\tdog\t0.9\ndog/3.jpg\tcat\n",
    "path;label;sha256;review_marks;note\nnew/1.jpg;dog;;random;hm\n",
    "path,label,review_marks\nnew/1.jpg,dog,random\n",
    "path,sha256,label\ncat/1.jpg,,dog\n",
]


@settings(max_examples=40)
@given(st.sampled_from(STARTS), st.sampled_from(["single", "multi"]), st.data())
def test_whatever_is_decided_is_read_back_and_can_be_undone(tmp_path_factory, start, task, data):
    several = st.lists(NAMES, max_size=3).map(tuple) | st.builds(Edit, st.tuples(NAMES))
    wishes = st.none() | st.just(KEEP) | (several if task == "multi" else st.tuples(NAMES))
    batches = st.lists(st.builds(Choice, PATHS, wishes, st.booleans()), max_size=3)
    with chdir(tmp_path_factory.mktemp("project")):
        FILE.write_text(start)
        decider, done = Decider(IMAGES, task), []
        for choices in data.draw(st.lists(batches, min_size=1, max_size=4)):
            done.append((state(decider), decider.decide(choices)))
        while True:
            anew = Decider(IMAGES, task)
            assert (state(anew), anew.problems(), anew.lost()) == (state(decider), [], [])
            if not done:
                break
            before, batch = done.pop()
            decider.undo(batch)
            assert state(decider) == before
