"""`scenepipe serve`: its answers, its token, its guards, and how it starts and stops."""

import hashlib
import io
import json
import signal
import sys
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scenepipe import Classifier
from scenepipe.serve import schema, service
from scenepipe.serve.limits import Limits
from scenepipe.web.server import listen
from tests.project import ROOT, Project
from tests.serve.helpers import (
    DISC,
    IMAGES,
    MODEL,
    answer_on,
    begin,
    connect,
    serve_command,
    serving,
    until,
)

SCENEPIPE = (sys.executable, "-m", "scenepipe")


@pytest.fixture(scope="module")
def client():
    with serving() as client:
        yield client


def form(*files):
    return {"files": [("file", file) for file in files]}


@pytest.mark.parametrize("options", [{}, {"top": 2, "min_confidence": 0.9}])
def test_the_answer_is_the_json_of_the_command_line(client, options, tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    Project(ROOT).run(*SCENEPIPE, "predict", MODEL, *IMAGES, "-o", tmp_path / "a.json", *flags)
    files = form(*((str(path), path.read_bytes()) for path in IMAGES))
    answers = client.post("/predict", params=options, **files).json()
    assert answers == json.loads((tmp_path / "a.json").read_bytes())
    assert answers[0].keys() | {"review"} == schema.Prediction.model_fields.keys()


@pytest.mark.parametrize("kind", ["image/jpeg", "application/x-www-form-urlencoded", None])
def test_an_image_may_be_the_body_and_come_in_chunks(client, kind):
    headers = {"Content-Type": kind} if kind else {}
    for content in (DISC, iter([DISC[:100], DISC[100:]])):
        answers = client.post("/predict", content=content, headers=headers).json()
        assert answers == [Classifier.load(MODEL).predict(DISC).record()]


def test_a_file_in_a_form_needs_no_name(client):
    answers = client.post("/predict", **form((None, DISC))).json()
    assert answers == [Classifier.load(MODEL).predict(DISC).record()]


def test_a_bad_image_gets_its_own_error(client):
    files = ("森.jpg", DISC), ("cut.jpg", DISC[:-400]), ("empty", b""), ('a"b;c.png', DISC)
    response = client.post("/predict", **form(*files))
    good, cut, empty, last = response.json()
    assert response.status_code == 200
    assert (good["file_path"], good["predicted"], last["predicted"]) == ("森.jpg", "disc", "disc")
    assert cut["error"].startswith("truncated or damaged")
    assert empty == {"file_path": "empty", "error": "empty file"}


@given(st.lists(st.binary(max_size=40) | st.just(b"\r\n--edge"[:-1]), min_size=1, max_size=4))
def test_each_file_of_a_form_gets_an_answer_in_its_place(client, contents):
    files = [(f"{number}.jpg", content) for number, content in enumerate(contents)]
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    response = client.post("/predict", headers=headers, **form(*files))
    assert response.status_code == 422
    assert [each["file_path"] for each in response.json()] == [name for name, _ in files]


def test_a_path_is_never_opened(client):
    path = str(IMAGES[0])
    for request in ({"json": {"file": path}}, {"content": path}, form((None, path), (path, b"x"))):
        response = client.post("/predict", **request)
        assert response.status_code == 422
        assert all("not an image" in each["error"] for each in response.json())


CUT = b'--edge\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + DISC


@pytest.mark.parametrize(
    ("sent", "status", "told"),
    [
        ({}, 400, "holds no image"),
        ({"files": {"image": ("a.jpg", DISC)}}, 400, "unknown field `image`"),
        ({"content": CUT, "kind": "multipart/form-data; boundary=edge"}, 400, "cut short"),
        ({"content": DISC, "kind": "multipart/form-data"}, 400, "damaged"),
        ({**form(("a.jpg", DISC)), "data": {"top": "2"}}, 400, "Parameters go in the URL"),
        ({"content": DISC, "params": {"top_k": 2}}, 422, "top_k. /predict takes top, min_conf"),
        ({"content": DISC, "params": {"class": "disc"}}, 422, "Unknown parameter: class"),
        ({"content": DISC, "params": {"top": [1, 2]}}, 422, "top only once"),
        ({"content": DISC, "params": {"top": 0}}, 422, "query.top"),
        ({"content": DISC, "params": {"min_confidence": "nan"}}, 422, "query.min_confidence"),
    ],
)
def test_a_bad_request_is_told_why(client, sent, status, told):
    headers = {"Content-Type": sent.pop("kind")} if "kind" in sent else {}
    response = client.post("/predict", headers=headers, **sent)
    assert response.status_code == status
    assert told in response.json()["error"]


def test_health_names_the_model(client):
    health = client.get("/health").json()
    assert health["classes"] == ["disc", "square", "triangle"]
    assert health["sha256"] == hashlib.sha256(MODEL.read_bytes()).hexdigest()
    assert health.keys() == schema.Health.model_fields.keys()
    assert client.head("/health").status_code == 200


def test_a_heat_map_is_a_png_of_any_class(client):
    drawn = [
        client.post("/explain", params=params, content=DISC).content
        for params in ({}, {"class": "disc"}, {"class": "square"})
    ]
    assert drawn[0] == drawn[1] != drawn[2]
    assert Image.open(io.BytesIO(drawn[0])).format == "PNG"
    unknown = client.post("/explain?class=cat", content=DISC)
    assert "cat is not one of the classes" in unknown.json()["error"]
    assert client.post("/explain", content=b"text").status_code == 422
    assert "/explain takes class" in client.post("/explain?top=1", content=DISC).json()["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.test"}, 403),
        ({"Host": "localhost.rebound.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8001"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_other_sites_pages_are_refused(client, headers, status):
    response = client.post("/predict", content=DISC, headers=headers)
    assert response.status_code == status
    assert "default-src 'self'" in response.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SCENEPIPE_HOSTS", "other.test, Hub.test:8000"),
        ("JUPYTERHUB_PUBLIC_URL", "http://hub.test:8000/user/a/"),
    ],
)
def test_only_a_proxy_that_the_user_names_is_let_in(client, monkeypatch, variable, value):
    hub = {"Host": "hub.test:8000", "Origin": "http://hub.test:8000"}
    assert "SCENEPIPE_HOSTS=hub.test:8000" in client.get("/health", headers=hub).json()["error"]
    monkeypatch.setenv(variable, value)
    with serving() as proxied:
        for changed, status in [
            ({}, 200),
            ({"Host": "localhost"}, 200),
            ({"Host": "rebound.test"}, 403),
            ({"Origin": "http://hub.test:9000"}, 403),
            ({"Sec-Fetch-Site": "cross-site"}, 403),
        ]:
            assert proxied.get("/health", headers=hub | changed).status_code == status


def test_a_link_from_another_site_opens_the_page(client):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/", headers=headers).status_code == 200
    assert client.get("/", headers=headers | {"Sec-Fetch-Dest": "iframe"}).status_code == 403


def test_the_token_guards_all_that_is_the_models(monkeypatch):
    monkeypatch.setenv("SCENEPIPE_TOKEN", "secret\n")
    with serve_command(MODEL) as (_, client):
        for wrong in (b"", b"Bearer", b"Bearer secre", b"Basic secret", "Bearer é".encode()):
            headers = {"Authorization": wrong}
            for path in ("/predict", "/explain"):
                assert client.post(path, content=DISC, headers=headers).status_code == 401
            health = client.get("/health", headers=headers).json()
            assert health == {"status": "ok", "token_required": True}
        headers = {"Authorization": "Bearer secret", "Host": "behind-a-proxy.test"}
        assert client.post("/predict", content=DISC, headers=headers).status_code == 200
        assert "classes" in client.get("/health", headers=headers).json()
        assert "secret" not in client.get("/docs").text + client.get("/openapi.json").text


@pytest.mark.parametrize(("cores", "sessions"), [(1, 1), (2, 2)])
def test_only_several_cores_get_a_second_session(monkeypatch, cores, sessions):
    monkeypatch.setattr(service, "cores", lambda: cores)
    monkeypatch.setattr(service, "Classifier", built := Mock(wraps=Classifier))
    service.Service(MODEL, Limits())
    assert built.call_count == sessions


def test_what_stops_the_start_is_named():
    def said(*arguments, **environment):
        return Project(ROOT).run(*SCENEPIPE, "serve", *arguments, fails=True, **environment)

    with listen(0) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in said(MODEL, "--port", port)
        assert "SCENEPIPE_TOKEN is empty" in said(MODEL, "--port", port, SCENEPIPE_TOKEN="")
        assert "is not a scenepipe model" in said(IMAGES[0], "--port", port)


def _refuses_connections(client):
    try:
        connect(client).close()
    except ConnectionError:
        return True
    return False


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_the_request_under_way(stop):
    with serve_command(MODEL) as (process, client):
        begin(client, len(DISC), DISC[:100]).close()  # A client that goes away is no news.
        upload = begin(client, len(DISC))
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        process.send_signal(stop)
        until(lambda: _refuses_connections(client))
        upload.sendall(DISC)
        status, [answer] = answer_on(upload)
        assert (status, answer["predicted"]) == (200, "disc")
        assert process.communicate() == ("", "")
        assert process.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_second_ctrl_c_does_not_wait():
    with serve_command(MODEL) as (process, client), begin(client, len(DISC)) as upload:
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        process.send_signal(signal.SIGINT)
        until(lambda: _refuses_connections(client))
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("", "")
        assert process.returncode == -signal.SIGINT
