"""The server past its limits: large, slow and abandoned requests, and too many of them."""

import tempfile
import threading
import tracemalloc
import urllib.error
import urllib.request

import pytest
from fastapi import FastAPI

from scenepipe.core.parallel import cores
from scenepipe.serve.limits import MB, Limits
from scenepipe.serve.service import Service
from scenepipe.web import app
from scenepipe.web import server as web_server
from tests.images.test_memory import png_claiming
from tests.serve.helpers import DISC, MODEL, answer_on, begin, connect, serving, until

SMALL = {"body_mb": 1, "files": 3, "pause_seconds": 120}


class Gated(Service):
    """Its work waits for the test, which can so fill a queue whatever the machine's speed."""

    def __init__(self, gated, **limits):
        super().__init__(MODEL, Limits(**limits))
        self.gate, self.begun, work = threading.Event(), [], getattr(self, gated)

        def wait_and_work(upload, **options):
            self.begun.append(upload)
            self.gate.wait(120)
            return work(upload, **options)

        setattr(self, gated, wait_and_work)


@pytest.fixture(scope="module")
def client():
    with serving(**SMALL) as client:
        yield client


def status_of(client, content=DISC, path="/predict"):
    return client.post(path, content=content).status_code


def is_refused_unsent(client, length, path="/predict"):
    with begin(client, length, path=path) as connection:
        return connection.recv(100).startswith(b"HTTP/1.1 503")


def test_a_large_body_is_refused_before_it_is_sent(client):
    status, answer = answer_on(begin(client, 10**12))
    assert status == 413
    assert "limit of 1 MB" in answer["error"]
    assert status_of(client, DISC.ljust(MB)) == 200


def test_chunks_count_too_and_their_room_comes_back(client):
    for _ in range(6):
        assert status_of(client, (bytes(100_000) for _ in range(11))) == 413
    assert status_of(client, DISC.ljust(MB)) == 200


def test_a_client_that_reads_only_after_sending_all_sees_the_refusal(client):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):
        direct.open(f"{client.base_url}/predict", bytes(40 * MB))


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        (b"image/jpeg", b""),
        (
            b"multipart/form-data; boundary=edge",
            b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n',
        ),
    ],
    ids=["body", "form"],
)
def test_a_refused_body_is_not_kept_while_its_client_lingers(client, monkeypatch, kind, start):
    for wait in ("QUIET_SECONDS", "LINGER_SECONDS"):
        monkeypatch.setattr(app, wait, 600)
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    head += b"Content-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n" % (kind, 2 * MB)
    request = head + start + bytes(MB + 1)
    assert status_of(client) == 200  # What the server loads as it starts must not count.
    tracemalloc.start()
    try:
        with connect(client) as connection:
            connection.sendall(request)
            assert connection.recv(100).startswith(b"HTTP/1.1 413")
            # The refusal can arrive while the server still holds its last reads from the socket.
            until(lambda: tracemalloc.get_traced_memory()[0] < MB / 2)
    finally:
        tracemalloc.stop()


def test_a_large_file_in_a_form_never_reaches_the_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with serving() as client:
        [answer] = client.post("/predict", files={"file": ("a.jpg", DISC.ljust(3 * MB))}).json()
    assert answer["predicted"] == "disc"


def test_files_are_counted(client):
    assert len(client.post("/predict", files=[("file", DISC)] * 3).json()) == 3
    assert client.post("/predict", files=[("file", DISC)] * 4).status_code == 413
    assert client.post("/explain", files=[("file", DISC)] * 2).status_code == 413
    named, nameless = ("file", DISC), ("file", (None, DISC))
    assert client.post("/predict", files=[named, nameless] * 2).status_code == 413


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [7100, 16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(client, side):
    bomb = png_claiming(side, side)
    assert status_of(client, bomb) == status_of(client, bomb, "/explain") == 413
    refused, good = client.post("/predict", files=[("file", bomb), ("file", DISC)]).json()
    assert refused["error"].startswith("too many pixels")
    assert good["predicted"] == "disc"


def test_bodies_that_are_held_are_bounded_and_announced_ones_cost_nothing(client):
    announced = [begin(client, MB, b"x") for _ in range(8)]
    assert status_of(client, DISC.ljust(MB)) == 200
    for connection in announced[:4]:
        connection.sendall(bytes(MB - 1000))
    until(lambda: is_refused_unsent(client, 10_000))
    assert client.get("/health").status_code == 200
    for connection in announced:
        connection.close()
    until(lambda: status_of(client, DISC.ljust(MB)) == 200)


@pytest.mark.parametrize("limit", ["pause_seconds", "upload_seconds"])
def test_a_stalled_upload_is_ended(limit):
    with serving(**{limit: 0.2}) as client:
        assert answer_on(begin(client, 1000, b"x"))[0] == 408


def test_a_connection_without_a_whole_request_is_dropped(client, monkeypatch):
    monkeypatch.setattr(web_server, "IDLE_SECONDS", 0.3)
    for sent in (b"", b"POST /predict HTTP/1.1\r\nHost: local"):
        with connect(client) as connection:
            connection.sendall(sent)
            assert connection.recv(100) == b""


def test_a_connection_stays_open_between_requests_as_long_as_before_the_first():
    assert web_server.server_for(FastAPI()).config.timeout_keep_alive == 15


def test_a_full_queue_refuses_and_the_work_of_clients_that_left_is_dropped(caplog):
    service = Gated("predict", queued_images=cores() + 2)
    with serving(service) as client:
        working = [begin(client, len(DISC), DISC) for _ in range(cores())]
        until(lambda: len(service.begun) == cores())
        for _ in range(3):
            leaving = [begin(client, len(DISC), DISC) for _ in range(2)]
            until(lambda: is_refused_unsent(client, 1))
            busy = client.post("/predict", content=DISC)
            assert (busy.status_code, busy.headers["Retry-After"]) == (503, "1")
            assert client.get("/health").status_code == 200
            for connection in leaving:
                connection.close()
                client.get("/health")
            until(lambda: not is_refused_unsent(client, 1))
        service.gate.set()
        assert [answer_on(connection)[0] for connection in working] == [200] * cores()
        assert status_of(client) == 200
    assert len(service.begun) == cores() + 1
    assert not caplog.records


def test_heat_maps_keep_no_prediction_waiting():
    service = Gated("explain")
    with serving(service) as client:
        drawing = [begin(client, len(DISC), DISC, "/explain") for _ in range(4)]
        until(lambda: service.begun and is_refused_unsent(client, 1, "/explain"))
        assert status_of(client) == 200
        assert len(service.begun) == 1
        for connection in drawing:
            connection.close()
        service.gate.set()
