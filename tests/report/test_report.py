"""The report of real runs, in Chromium."""

import re
import shutil
import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import matplotlib
import numpy as np
import pytest
from PIL import Image

from scenepipe.core import paths
from scenepipe.core.files import write_json
from scenepipe.core.records import ClassScore, ConfusionCell, Scored, SplitName, one_label
from scenepipe.evaluation.external import ExternalResult, Notes
from scenepipe.evaluation.scores import score_split
from scenepipe.images.params import project_source
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.session import Outcome
from scenepipe.report.charts import result_charts
from scenepipe.report.figures import draw_figures
from scenepipe.report.findings import result_findings
from scenepipe.report.page import ProjectPage
from scenepipe.report.report import external_page
from scenepipe.report.results import ScoredSplit
from scenepipe.report.run import Run
from tests import chromium
from tests.drawing import write, write_shapes
from tests.project import FINISH, MODEL, PREPARE, Project
from tests.report.helpers import KINDS, PAGE, TINY

pytestmark = pytest.mark.slow

browser = chromium.browser
JARGON = r"\b(?:pictures?|pilot|squash|least sure|drawn sample|head|copies|sources)\b"
TEST_ANSWERS = "data/05_model_output/test_predictions.csv"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """Gives the project of a kind, which is run once."""
    return cache(lambda kind: KINDS[kind](tmp_path_factory.mktemp(kind)).stages(*PREPARE, *FINISH))


@pytest.fixture
def opened(browser, reported):
    """Opens a page, which must then ask for nothing and complain of nothing."""
    pages, problems = [], []

    def open_page(kind, width=1280, file=PAGE, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        address = (reported(kind) / file).as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        own = ("data:", address)
        page.on("request", lambda asked: asked.url.startswith(own) or problems.append(asked))
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


def loaded(project):
    return ProjectPage.of(Run.load(project.root), [])


def copied(project, tmp_path):
    return Project(shutil.copytree(project.root, tmp_path / "project"))


def said(page):
    return " ".join(finding.text for finding in page.findings)


def rows_of(page, table):
    return page.locator(f"{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def style(page, selector, name):
    return page.locator(selector).first.evaluate(f"part => getComputedStyle(part).{name}")


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_fits_a_phone_and_names_stay_text(reported, opened, kind):
    page = opened(kind, 320)
    text = page.inner_text("main")
    assert all(name in text for name in reported(kind).card["classes"])
    assert reported(kind).card["features_reason"] in text
    assert not re.findall(JARGON, page.inner_text("main"), re.IGNORECASE)
    assert (page.locator("script").count(), page.locator("i").count()) == (1, 0)
    page.evaluate("document.querySelectorAll('details').forEach(more => more.open = true)")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for score in page.locator(".scores strong").all():
        assert score.evaluate("n => n.scrollWidth <= n.clientWidth && n.clientHeight < 45")

    targets = page.locator("a").evaluate_all("all => all.map(link => link.hash)")
    assert all(page.locator(target).count() == 1 for target in set(targets))
    for link in page.locator("#findings a").all():
        link.click()
        assert 0 <= page.locator(link.get_attribute("href")).bounding_box()["y"] < 800
    page.get_by_role("link", name="Training").click()
    page.wait_for_selector("nav [aria-current=true][href='#training']")
    assert page.locator("nav").bounding_box()["y"] == 0


@pytest.mark.parametrize("kind", KINDS)
def test_figures_exist_and_only_the_sample_is_called_one(reported, kind):
    project = reported(kind)
    assert ("synthetic" in (project / PAGE).read_text("utf-8")) == (kind == "sample")
    assert (project / PAGE).stat().st_size < 10_000_000
    figures = list((project / PAGE).parent.glob("*.png"))
    assert len(figures) == 9
    for path in figures:
        with Image.open(path) as image:
            assert len(image.getcolors(1 << 24)) > 20


def test_the_sample_is_neither_easy_nor_written_over_a_users_images(reported, tmp_path):
    assert 0.5 < reported("sample").metrics["test"]["accuracy"] < 0.97
    project = Project(tmp_path / "project")
    write(project.root, "data/01_raw/mine/a.jpg")
    assert "set data.source in params.yaml" in project.alone("sample")


def test_the_page_and_its_charts_follow_a_dark_theme(opened):
    light, dark = (opened("sample", color_scheme=scheme) for scheme in ("light", "dark"))
    assert style(light, "body", "backgroundColor") == "rgb(255, 255, 255)"
    assert max(map(int, re.findall(r"\d+", style(dark, "body", "backgroundColor")))) < 40
    for part, name in ((".plot text", "fill"), (".plot polyline", "stroke")):
        assert style(light, part, name) != style(dark, part, name)


def test_every_mistake_is_behind_its_cell(reported, opened):
    page, answers = opened("sample"), reported("sample").table(TEST_ANSWERS)
    wrong = [row for row in answers if row["actual"] != row["predicted"]]
    for actual, predicted in {(row["actual"], row["predicted"]) for row in wrong}:
        page.get_by_role("button", name=f"of {actual} predicted as {predicted}").click()
        shown = page.locator(".panels section:visible small").all_text_contents()
        own = [row for row in wrong if (row["actual"], row["predicted"]) == (actual, predicted)]
        assert sorted(shown) == sorted(row["file_path"] for row in own)
    assert wrong


@pytest.mark.parametrize("width", [320, 1280])
def test_a_findings_link_opens_the_images_that_it_speaks_of(opened, width):
    page = opened("sample", width)
    about_pairs = page.locator("#findings li", has_text="is predicted as").all()
    for finding in [*about_pairs, *about_pairs]:
        said = re.match(r"(“.*”) is (predicted as “.*”) for (\d+ images?)", finding.inner_text())
        page.locator(".matrix button").first.click()
        finding.get_by_role("link").click()
        heading = page.locator(".panels section:visible h3")
        assert heading.inner_text() == "{} {}: {}".format(*said.groups())
        assert 0 < heading.bounding_box()["y"] < 400
    assert len(about_pairs) == 2


@pytest.mark.parametrize("kind", ["sample", "multi_label"])
def test_an_enlarged_image_has_its_label_its_prediction_and_its_position(reported, opened, kind):
    page, scored = opened(kind), loaded(reported(kind)).results.detailed
    galleries = page.locator(".panels .gallery:has(.photo):visible, #mistakes > .gallery").all()
    for gallery in galleries:
        gallery.locator(".photo").first.click()
        total = int(gallery.get_attribute("data-total"))
        for place in range(1, min(total, 3) + 1):
            row = scored.by_path[page.inner_text("dialog small")]
            caption = page.inner_text("dialog")
            assert (
                f"Label: {row.actual or 'none'}\nPredicted: {row.predicted or 'none'} (" in caption
            )
            assert page.inner_text("dialog output").startswith(f"{place} of {total}")
            page.keyboard.press("ArrowRight")
        page.keyboard.press("Escape")
    assert total == len(scored.mistakes)
    assert len(galleries) > 1


def test_a_keyboard_chooses_a_cell_and_enlarges_its_images(opened):
    page = opened("sample")
    page.locator("#classes summary").focus()
    page.keyboard.press("Tab")
    assert page.locator(":focus").get_attribute("aria-pressed") == "true"
    assert style(page, ":focus", "outlineStyle") == "solid"
    assert style(page, ":focus", "boxShadow") != "none"
    for key in [*["ArrowLeft"] * 36, "Enter", "Tab", "Enter"]:
        page.keyboard.press(key)
    first, second = page.locator("#cell-1-1:visible small").all_text_contents()[:2]
    large = page.locator("dialog img")
    assert (large.get_attribute("alt"), large.bounding_box()["width"] > 400) == (first, True)
    page.keyboard.press("ArrowRight")
    assert second in page.inner_text("dialog")
    page.keyboard.press("Escape")
    assert not large.is_visible()
    assert page.locator(":focus img").get_attribute("alt") == first


def test_a_multi_label_report_shows_every_miss_and_false_alarm(reported, opened):
    project, page = reported("multi_label"), opened("multi_label")
    assert f"{project.metrics['test']['map']:.1%}" in page.inner_text(".scores div")
    assert page.locator(".matrix").count() == 0
    counts = {
        (r["actual"], r["predicted"]): r["count"] for r in project.table(paths.CONFUSION.path)
    }
    errors = project.table(paths.LABEL_ERRORS.path)
    for name, *numbers in rows_of(page, ".errors"):
        assert numbers == [counts.get((name, k), "0") for k in ("found", "missed", "false alarm")]
        page.get_by_role("button", name=name, exact=True).first.click()
        shown = page.locator(".panels section:visible small").all_text_contents()
        assert shown == [row["file_path"] for row in errors if row["class_name"] == name]
        assert len(shown) == int(numbers[1]) + int(numbers[2])
    assert len(errors) > 8
    thresholds = {row[0]: float(row[-2]) for row in rows_of(page, "#classes")}
    expected = dict(zip(project.card["classes"], project.card["thresholds"], strict=True))
    assert thresholds == pytest.approx(expected, abs=6e-4)
    assert "Baseline mean average precision" in page.inner_text(".scores")


def test_multi_label_calibration_is_of_the_confidence_that_the_page_defines(reported, opened):
    project, text = reported("multi_label"), opened("multi_label").inner_text("#confidence")
    rows = paths.SCORED[SplitName.TEST].read(project.root)
    gaps = np.zeros(16)
    for row in rows:
        gaps[int(np.ceil(15 * row.confidence))] += row.confidence - row.right
    assert f"from the dashed line, is {np.abs(gaps).sum() / len(rows):.3f}." in text
    assert f"single labels it is {project.metrics['test']['ece']:.3f}" in text


def test_a_wrong_predictions_heat_map_is_of_the_label_that_is_wrong(reported, opened):
    scored, page = loaded(reported("multi_label")).results.detailed, opened("multi_label")
    captions, wrong = page.locator("#heat-maps figcaption"), 0
    for caption in captions.all():
        row, mapped = (
            scored.by_path[caption.locator("small").inner_text()],
            caption.locator(".mapped"),
        )
        differences = set(row.labels) ^ set(row.answer)
        assert mapped.inner_text() in (differences or row.labels)
        wrong += bool(differences)
    assert 0 < wrong < captions.count()
    assert captions.filter(has_text="brightest part").count() >= 2


def test_folds_lead_and_the_test_set_stands_beside_them(reported, opened):
    metrics, page = reported("two_classes").metrics, opened("two_classes")
    cards = page.locator(".scores div").all_inner_texts()
    for card, name in zip(cards, ("cross_validation", "test"), strict=False):
        assert "{accuracy_low:.1%} to {accuracy_high:.1%}".format(**metrics[name]) in card
    assert cards[0].startswith("Cross-validation accuracy")
    assert "on 5 images from 4 groups" in cards[1]
    assert "On the 4 distinct images" in page.inner_text("#result")
    assert "Measured on the folds" in page.inner_text("#confidence")


def test_a_study_without_a_test_set_has_the_figures_for_a_paper(reported, opened):
    project, page = reported("study"), opened("study")
    scores, table = project.metrics["cross_validation"], dict(rows_of(page, ".study"))
    for name in ("sensitivity", "specificity"):
        value, low, high = (scores[name + end] for end in ("", "_low", "_high"))
        assert table[name.capitalize()] == f"{value:.1%} ({low:.1%} to {high:.1%})"
    found, missed = int(table["True positives"]), int(table["False negatives"])
    assert found / (found + missed) == pytest.approx(scores["sensitivity"], abs=1e-5)
    curves = page.inner_text("#curves")
    assert f"from a probability of {project.card['thresholds'][0]:.3g}" in curves
    assert f"ill AUC {scores['roc_auc']:.3f}" in curves


def test_unfamiliar_images_are_a_finding_with_a_sample_that_ignores_their_paths(reported, opened):
    page, project = opened("study"), reported("study")
    flagged = [row for row in paths.PREDICTIONS.read(project.root) if row.unfamiliar]
    assert f"unlike the training images: {len(flagged)} of 20" in page.inner_text("#findings")
    assert page.locator("#unfamiliar img").count() == 12 < len(flagged)
    [(_, shown)] = loaded(project).unfamiliar
    assert set(shown) != set(sorted(flagged, key=lambda row: row.file_path)[:12])


def test_no_patient_is_named_in_a_path_a_reason_or_a_notice(reported, opened):
    project, page = reported("study"), opened("study")
    html = re.sub(r"base64,[^\"]*", "", (project / PAGE).read_text("utf-8"))
    assert "smith" not in html.lower()
    assert "Skipped: " in page.inner_text("#data")
    assert "32 groups come from patient" in page.inner_text("#notes")
    known = {f"image-{image.sha256[:12]}" for image in loaded(project).images}
    assert set() < set(page.locator("figcaption small").all_text_contents()) <= known


def test_with_groups_only_the_notices_that_name_no_file_or_folder_are_shown(reported):
    page = loaded(reported("study"))
    files = [image.file_path for image in page.images] + ["Ann Lee/1.jpg", "bob.csv", "1/a.jpg"]
    plain = ["12 images count as unlabelled.", "Most images of ill look alike."]
    naming = ["Left out: Ann Lee (3 images).", "Read bob.csv.", "images/x has no class folders."]
    assert replace(page, notices=naming + plain).shown_notices(files) == plain


def test_scores_of_validation_alone_are_called_optimistic(reported, tmp_path):
    project = copied(reported("many_classes"), tmp_path)
    paths.SCORED["test"].write(project.root, [])
    assert "optimistic" in (project.stages("report") / PAGE).read_text("utf-8")


def test_a_model_that_always_names_one_class_is_said_to_be_no_better(reported, opened):
    assert "better than always" not in opened("sample").inner_text("main")
    project = reported("two_classes")
    classifier, images = Classifier.load(project / MODEL), paths.SPLIT.read(project.root)
    outcome = Outcome(np.array([0.9, 0.1], np.float32), np.array([True, False]))
    result = score_split(classifier.description, [(image, outcome) for image in images])
    external = ExternalResult(result, Notes(), project_source(project.root), images)
    (project / "constant.html").write_bytes(external_page(external, classifier))
    shown = opened("two_classes", file="constant.html").locator("#result .notice").first
    assert "The model is no better than always" in shown.inner_text()


@pytest.mark.parametrize(
    ("kind", "caption"), [("many_classes", "Suggested: "), ("multi_label", "(Add|Remove): disc")]
)
def test_only_labels_that_are_likelier_wrong_than_right_are_called_suspect(
    reported, opened, tmp_path, kind, caption
):
    project = copied(reported(kind), tmp_path)
    ranked = paths.SUSPECTS.read(project.root)
    flagged = [replace(row, suspect=place in (1, 2, 4)) for place, row in enumerate(ranked)]
    paths.SUSPECTS.write(project.root, flagged)
    page = opened(kind, file=project.stages("report") / PAGE)
    for section in ("#findings", "#suspects"):
        assert "labels of 3 images" in page.inner_text(section)
    shown = page.locator("#suspects small").all_text_contents()
    assert shown == [row.file_path for row in flagged if row.suspect]
    assert re.search(caption, page.inner_text("#suspects"))


def test_the_audits_limits_and_the_users_own_code_are_named(reported, opened, tmp_path):
    assert "too little data to tell" in opened("two_classes").inner_text("#suspects")
    project, warning = copied(reported("two_classes"), tmp_path), "Too few groups for it."
    own = {"kind": "custom", "frozen": False, "hooks": ["loss", "network"], "warnings": [warning]}
    write_json(project / paths.CARD, project.card | own)
    page = opened("two_classes", file=project.stages("report") / PAGE)
    assert "the network of custom.py" in page.inner_text("#result")
    assert "From custom.py\nloss, network" in page.inner_text("#training")
    assert warning in page.inner_text("#findings")
    assert page.text_content("#training pre").splitlines() == project.card["layers"] != []


def test_duplicates_come_whole_with_their_reason_and_conflicts_come_first(reported, opened):
    page, project = opened("many_classes"), reported("many_classes")
    conflicts, others = page.locator(".duplicates").all()
    shown = set(conflicts.locator("small").all_text_contents())
    assert shown == {"train/$a_$/conflict.jpg", "train/<b>x/disc0.jpg"}
    assert "3 identical files" in others.inner_text()
    for reason in {row["reason"] for row in project.table(paths.SPLIT.path)}:
        assert reason in page.text_content("#data")
    assert "In 1 set of duplicates" in page.inner_text("#findings")


def test_what_a_stage_did_is_a_note_and_no_finding(reported, opened):
    page, run = opened("many_classes"), loaded(reported("many_classes")).run
    findings, notes = (page.inner_text(part) for part in ("#findings", "#notes"))
    for notice in (each.replace("`", "") for each in run.split_notices + run.summary.notices):
        assert (notice in findings, notice in notes) == (False, True)
    assert run.split_notices


def test_drawing_leaves_the_callers_matplotlib_alone_and_ignores_its_style(reported, tmp_path):
    project, figure = copied(reported("two_classes"), tmp_path), paths.FIGURES / "loss.png"
    with matplotlib.rc_context({"axes.facecolor": "black", "font.size": 30}):
        before = dict.copy(matplotlib.rcParams)  # Reading `backend` would choose one.
        project.stages("report")
        assert dict.copy(matplotlib.rcParams) == before
    assert project.bytes(figure) == reported("two_classes").bytes(figure)


def test_tables_follow_the_order_of_classes_where_their_numbers_tie(reported, opened):
    page, project = opened("many_classes"), reported("many_classes")
    position = project.card["classes"].index
    matrix = page.locator(".matrix tbody th").all_text_contents()
    assert matrix == sorted(matrix, key=position)
    scores, balance = rows_of(page, "#classes"), rows_of(page, "table:has(.bar)")
    assert scores == sorted(scores, key=lambda row: (float(row[1]), position(row[0])))
    assert balance == sorted(balance, key=lambda row: (int(row[2]), position(row[0])))
    confidence = {row[0]: row[3] for row in scores}
    for row in project.table("reports/per_class.csv"):
        expected = f"{float(row['confidence']):.1%}" if row["confidence"] else "·"
        assert confidence[row["class_name"]] == expected


@pytest.mark.parametrize(("kind", "data"), [("two_classes", "test"), ("study", "")])
def test_evaluate_writes_the_shared_sections(reported, opened, kind, data):
    project = reported(kind)
    elsewhere = Project(project.root.parent)
    # Away from its project, the model's own training images are scored too.
    model = shutil.copy(project / MODEL, elsewhere / "model.onnx")
    command = "evaluate", model, f"photos/{data}", "--report", project / "external.html"
    elsewhere.run(sys.executable, "-m", "scenepipe", *command)
    page = opened(kind, 320, "external.html")
    sections = page.locator("main > section").evaluate_all("all => all.map(part => part.id)")
    assert {"classes", "mistakes", "curves", "confidence", "heat-maps"} <= set(sections)
    assert not {"suspects", "data", "training"} & set(sections)
    assert page.inner_text(".scores div").startswith("External test accuracy")
    assert not re.findall("scenepipe review|smith", page.text_content("main"), re.IGNORECASE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


@pytest.mark.parametrize(
    ("kind", "labels", "decision"),
    [("study", ("well",), [False, True]), ("multi_label", (), [False] * 3)],
)
def test_data_without_a_positive_image_still_gets_its_page(reported, kind, labels, decision):
    project = reported(kind)
    classifier = Classifier.load(project / MODEL)
    images = [row for row in paths.SPLIT.read(project.root) if row.labels == labels]
    outcome = Outcome(np.full(len(decision), 0.5, np.float32), np.array(decision))
    result = score_split(classifier.description, [(image, outcome) for image in images])
    external = ExternalResult(result, Notes(), project_source(project.root), images)
    assert b"A curve needs images with and without" in external_page(external, classifier)

    page = loaded(project)
    scored = ScoredSplit("test", result.scores, result.predictions)
    results = replace(page.results, splits=[scored], per_class=result.per_class, curves=[])
    charts = result_charts(results, page.thresholds)
    figures = draw_figures(results, charts, [("a", np.zeros((4, 4, 3), np.uint8))], "")
    assert all(png.startswith(b"\x89PNG") for png in figures.values())


def test_findings_follow_from_the_numbers(reported):
    page, awkward = loaded(reported("sample")), said(loaded(reported("many_classes")))
    for words in ("Too small to learn", "Too small to score", "1 file of the source could not"):
        assert (words in awkward, words in said(page)) == (True, False)
    run, scored = page.run, page.results.detailed
    first, second = scored.confused_pairs[0]
    count, reverse = scored.confusion[first, second], scored.confusion[second, first]
    assert f"“{second}” for {count} images, and the reverse for {reverse}." in said(page)
    pairs = Counter(frozenset((row.actual, row.predicted)) for row in scored.mistakes)
    assert count + reverse == max(pairs.values())
    run.card = replace(run.card, advice="Try fine-tuning.")
    assert "Try fine-tuning." in said(page)
    for losses, overfits in (([1, 0.5, 0.6, 0.9], True), ([1, 0.5, 0.5, 0.51], False)):
        run.history = [
            replace(run.history[0], train_loss=9 - n, validation_loss=v)
            for n, v in enumerate(losses)
        ]
        assert ("overfits after epoch 2" in said(page)) == overfits
    assert "clearly lower on the test set" not in said(page)
    run.scored["test"].scores.update(accuracy_low=0.3, accuracy=0.4, accuracy_high=0.5)
    assert "clearly lower on the test set (40.0%)" in said(page)


def test_an_operating_point_that_is_missed_is_a_finding(reported):
    page = loaded(reported("study"))
    page.results.lead.scores.update(sensitivity=0.7, sensitivity_low=0.6, sensitivity_high=0.8)
    assert "70.0% on the folds (60.0% to 80.0%), under the 90.0%" in said(page)
    assert "Luck" not in said(page)


@pytest.mark.parametrize(
    ("right", "answers", "groups", "found"),
    [(22, 50, 50, True), (38, 50, 50, False), (7, 12, 12, False), (22, 50, 2, False)],
)
def test_a_class_whose_confidence_is_clearly_not_its_precision_is_named(
    reported, right, answers, groups, found
):
    results = loaded(reported("sample")).results
    rare, other = map(one_label, results.card.classes[:2])
    rows = [
        Scored(str(n), str(n), rare if n < right else other, rare, 0.8, n * groups // answers)
        for n in range(answers)
    ]
    results.splits = [ScoredSplit("test", results.lead.scores, rows)]
    results.per_class = [ClassScore(*rare, 1, right / answers, 1, 1, right, confidence=0.8)]
    text = "\n".join(finding.text for finding in result_findings(results, []))
    named = re.findall(r"“(.*)” \(80% confident on average, (.*) right", text)
    assert named == ([(*rare, "44%")] if found else [])


def test_names_stay_text_in_dvcs_plots(project, browser):
    names = ["</script><h1>", "</SCRIPT\t><h1>", "<!--<script>", "<{refresh_tag}/script><h1>"]
    names += ["<\u2060/script>", "<unk>", "{plot_divs}", '"];alert(1);//', "a\u2028b\\"]
    scores = [ClassScore(name, 1, 1, 1, 1, 1) for name in names]
    paths.PER_CLASS.write(project.root, scores)
    paths.CONFUSION.write(project.root, (ConfusionCell(name, name, 1) for name in names))
    assert paths.PER_CLASS.read(project.root) == scores
    assert "<unk>" in {row["class_name"] for row in project.table("reports/per_class.csv")}
    project.run("dvc", "plots", "show", "reports/per_class.csv", "reports/confusion.csv")

    page, problems = browser.new_page(), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    # The page takes Vega from the network. This stands in, and keeps what it is given to draw.
    page.route(re.compile("^http"), lambda route: route.abort())
    page.add_init_script("drawn = []; vegaEmbed = (_, spec) => drawn.push(spec.data.values)")
    page.goto((project / "dvc_plots/index.html").as_uri())
    drawn = page.evaluate("drawn.map(rows => rows.map(row => row.class_name ?? row.actual))")
    visible = [[name.replace("\u2060", "") for name in rows] for rows in (names, *drawn)]
    assert visible == [visible[0]] * 3
    assert (page.locator("h1").count(), page.inner_text("body").strip(), problems) == (0, "", [])


def test_a_pasted_suspect_is_corrected_and_test_corrections_are_stated(tmp_path, photos):
    wrong = (write_shapes(photos) / "train/disc/disc0.jpg").rename(photos / "train/square/=x.jpg")
    project = Project(tmp_path / "project", photos, **TINY).stages(*PREPARE, "audit")
    worst = (project / "data/06_reporting/label_issues.csv").read_text().splitlines()[1]
    assert worst.startswith("train/square/=x.jpg,square,disc,")
    assert project.split()["train/square/=x.jpg"]["class_name"] == "square"

    with (project / "corrections.csv").open("a") as file:
        file.write(f"{worst}\ntest/disc/disc0.jpg,exclude\ntest/disc/disc1.jpg,square\n")
    assert project.split()["train/square/=x.jpg"]["class_name"] == "disc"
    project.stages("featurize", *FINISH)
    assert (project.metrics["test"]["images"], project.metrics["test"]["corrections"]) == (20, 2)
    assert "2 of the test images" in (project / PAGE).read_text("utf-8")
    assert wrong.exists()
