"""The review page's routes, on real projects."""

import io
import shutil
from collections import Counter

import pytest
from PIL import Image

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.features.encoder import Encoder
from scenepipe.review import collection
from scenepipe.review.edits import Verdict
from scenepipe.review.loader import Loader
from tests.drawing import SHAPES, contents, encoded, shape, write, write_shapes
from tests.project import PREPARE, RESNET, Project
from tests.review.helpers import Api, kind_of, reviewing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    """120 images without labels, which no test may change."""
    root = tmp_path_factory.mktemp("pile")
    return write_shapes(root, train=0, test=0, unlabelled=40) / "unlabelled"


@pytest.fixture
def enter(tmp_path):
    def enter(source, **params):
        defaults = {"model__name": RESNET, "data__labels": "none"}
        return Project(tmp_path / "project", source, **defaults | params)

    return enter


def paths_of(tiles):
    return [tile["path"] for tile in tiles]


def label_screens(api, screens=2):
    given = []
    for _ in range(screens):
        tiles = api.images("active")
        api.decide(tiles)
        given += tiles
    return given


def test_a_few_labels_give_suggestions_and_only_random_ones_are_tested(enter, pile):
    project, before = enter(pile), contents(pile)
    api = Api(project)
    given = label_screens(api)

    assert {kind_of(tile["path"]) for tile in given[:10]} == set(SHAPES)
    assert Counter(tile["random"] for tile in given) == {False: 20, True: 4}
    rest = api.images("unlabelled")
    assert sum(tile["suggestion"] == [kind_of(tile["path"])] for tile in rest) > 0.9 * len(rest)
    assert api.ask("overview")["accuracy"]["tested"] == 4
    assert not (project / "data/02_intermediate").exists()
    assert contents(pile) == before

    api.decide(api.images("suggested", "disc"), labels=lambda tile: tile["suggestion"])
    tested = {path for path, row in project.split().items() if row["split"] == "test"}
    assert tested == {tile["path"] for tile in given if tile["random"]}


def test_no_view_shows_a_suggestion_for_an_image_that_can_be_drawn(enter, pile):
    project = enter(pile)
    api = Api(project)
    given = label_screens(api)
    reserve = api.images("drawn")
    shown = [tile for name in SHAPES for tile in api.images("suggested", name)]
    shown += api.images("unlabelled") + api.images("similar", given[0]["id"])

    assert len(reserve) > 5
    assert not set(paths_of(reserve)) & set(paths_of(shown))
    asked = api.ask("tiles", ids=[tile["id"] for tile in reserve])["images"]
    around = api.ask("screen", view="similar", part=reserve[0]["id"])
    assert around["locked"]
    assert len(around["images"]) > 10
    assert not any(t["suggestion"] or t["labels"] for t in reserve + asked + around["images"])
    assert Api(project).images("drawn") == reserve


def test_similar_images_are_of_the_same_kind(enter, pile):
    project = enter(pile)
    api = Api(project)
    first = api.images("active")[0]
    nearest = paths_of(api.images("similar", first["id"]))
    assert nearest[0] == first["path"]
    assert set(map(kind_of, nearest[:5])) == {kind_of(first["path"])}


def test_edits_by_hand_are_seen_and_kept_and_a_bad_row_is_named(enter, pile):
    project = enter(pile)
    api = Api(project)
    first, second, third = api.images("active")[:3]
    step, revision = api.decide([first]), api.ask("status")["revision"]
    with (project / "corrections.csv").open("a") as file:
        file.write(f"{second['path']},exclude\nnowhere.jpg,exclude\n")

    assert api.ask("status")["revision"] != revision
    assert "nowhere.jpg" in api.ask("overview")["problems"][0]
    api.decide([third])
    assert api.ask("undo", step=step)
    assert set(paths_of(api.images("decided"))) == {second["path"], third["path"]}
    assert "nowhere.jpg" in (project / "corrections.csv").read_text()


def test_decisions_that_an_older_file_dropped_can_be_put_back(enter, pile):
    project = enter(pile)
    api, (old,) = Api(project), project.bytes("corrections.csv")
    given = label_screens(api, screens=1)
    (project / "corrections.csv").write_bytes(old)

    assert (api.ask("lost"), api.images("decided")) == (len(given), [])
    api.client.post("/api/restore")
    assert set(paths_of(api.images("decided"))) == set(paths_of(given))


def test_only_the_sources_images_are_served_and_only_to_this_page(enter, photos):
    private = shape("disc", 0).getexif()
    private[270] = "a private remark"
    write(photos, "disc0.jpg", encoded(shape("disc", 0), exif=private))
    write(photos, "disc1.jpg")
    project = enter(photos, model__name="simple_cnn")
    api, (before,) = Api(project), project.bytes("corrections.csv")
    tiles = {tile["path"]: tile for tile in api.images("active")}
    address = f"/images/{tiles['disc0.jpg']['id']}"

    served = api.client.get(address).content
    assert Image.open(io.BytesIO(served)).size == shape("disc", 0).size
    assert b"private" not in served
    for name in ("disc0.jpg", "params.yaml", "..%2Fparams.yaml"):
        assert api.client.get(f"/images/{name}").status_code == 404
    sent = {"step": "a", "verdicts": [{"id": tiles["disc0.jpg"]["id"], "action": "exclude"}]}
    for headers in ({"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "cross-site"}):
        assert api.client.get(address, headers=headers).status_code == 403
        assert api.client.post("/api/decide", json=sent, headers=headers).status_code == 403
    assert project.bytes("corrections.csv") == [before]
    write(photos, "disc0.jpg", b"no longer an image")
    assert api.client.get(address).status_code == 404


def test_without_a_backbone_images_can_still_be_labelled(enter, pile):
    project = enter(pile, model__name="simple_cnn")
    api = Api(project)
    assert len(label_screens(api)) == 24
    assert "simple_cnn" in api.ask("status")["notice"]
    assert api.images("suggested") == []


def test_a_large_source_can_be_labelled_before_it_is_all_checked(enter, pile, monkeypatch):
    project = enter(pile)
    monkeypatch.setattr(collection, "PREVIEW_FROM", 100)
    monkeypatch.setattr(collection, "PREVIEW_FILES", 40)
    early, read_whole = [], collection.read_collection

    def label_first(*arguments):
        early.extend(loader.session.collection.images)
        loader.session.decide([Verdict(early[0], "label", ("early",))], "ask")
        return read_whole(*arguments)

    monkeypatch.setattr("scenepipe.review.loader.read_collection", label_first)
    loader = Loader(project.root)
    loader.load()

    assert (len(early), loader.session.embeddings.size) == (40, 120)
    assert [made.file_path for made in loader.session.snapshot().decisions.values()] == [
        early[0].file_path
    ]


def test_checking_copes_with_tables_that_are_missing_or_stale(enter, photos, shapes):
    shutil.copytree(shapes, photos, dirs_exist_ok=True)
    for name in ("square90.jpg", "square91.jpg"):
        write(photos, f"train/disc/{name}", encoded(shape("square", name)))
    for folder in ("square", "triangle"):
        shutil.copy(photos / "train/triangle/triangle0.jpg", photos / f"train/{folder}/copy0.jpg")
    write(photos, "train/disc/broken.jpg", b"broken")
    project = enter(photos, data__labels="auto")
    api = Api(project)

    assert (api.images("suspects"), api.ask("overview")["has_run"]) == ([], False)
    assert api.ask("skipped")[0][0] == "train/disc/broken.jpg"
    duplicates = api.images("duplicates")
    assert [tile["section"] for tile in duplicates] == 3 * [
        "Set 1: 3 images, whose labels conflict"
    ]

    project.stages(*PREPARE, "audit")
    first, second = (tile for tile in api.images("suspects") if "disc/square" in tile["path"])
    suspect = {row.file_path for row in paths.SUSPECTS.read(project.root) if row.suspect}
    assert set(paths_of(api.images("suspects"))) == suspect
    assert not suspect & set(paths_of(api.images("ranked")))
    assert first["labels"] == ["disc"] != first["suggestion"]
    assert all("excluded: " in tile["note"] for tile in api.images("duplicates"))
    api.decide([first, *duplicates], "keep", lambda tile: [])
    write(photos, second["path"])
    later = Api(project)
    assert not {first["path"], second["path"]} & set(paths_of(later.images("suspects")))
    assert len(later.images("duplicates")) == 3  # Keeping settles no conflict.
    later.decide([tile for tile in duplicates if tile["labels"] == ["square"]], "exclude")
    assert later.images("duplicates") == []


def test_features_that_the_pipeline_has_computed_are_not_computed_again(enter, shapes, monkeypatch):
    project = enter(shapes, data__labels="auto", model__features="light").stages(*PREPARE)
    monkeypatch.setattr(Encoder, "_with_onnx", lambda *_: pytest.fail("encoded"))
    write(project.root, paths.SUSPECTS.path, b"file_path;given\nsaved by a spreadsheet;disc\n")
    api = Api(project)
    assert all(tile["suggestion"] for tile in api.images("unlabelled"))
    assert api.images("suspects") == []


def test_a_source_without_images_ends_the_command_with_its_cause(project):
    with reviewing(project) as (server, _):
        assert server.wait() == 1
        assert "holds no images" in server.stdout.read()


def test_a_source_that_is_gone_is_refused_before_the_page_opens(enter, photos):
    project = enter(photos)
    photos.rmdir()
    with pytest.raises(ScenepipeError, match="does not exist"):
        Loader(project.root)


def test_a_changed_test_label_is_counted_and_an_image_found_by_name_is_no_test(enter, pile):
    project = enter(pile)
    api = Api(project)
    changed, relabelled, *_ = (tile for tile in label_screens(api) if tile["random"])
    api.decide([relabelled], "take back")
    assert api.images("drawn")[0]["id"] == relabelled["id"]
    wrong = {"disc": "square"}
    api.decide([changed, relabelled], labels=lambda t: [wrong.get(kind_of(t["path"]), "disc")])
    wanted = api.images("drawn")[0]
    found = api.images("named", wanted["path"].upper())[0]
    assert found == wanted
    api.decide([found], searched=True)

    rows = project.split()
    counted = {path for path, row in rows.items() if row["corrected_in"] == "test"}
    assert counted == {changed["path"], relabelled["path"]}
    assert rows[found["path"]]["split"] != "test"
