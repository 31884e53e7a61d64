"""Real servers on loopback, and clients that can stop at any byte."""

import json
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.client import HTTPResponse

import httpx

from scenepipe.serve.api import Token, create_app
from scenepipe.serve.limits import Limits
from scenepipe.serve.service import Service
from scenepipe.web.server import address, listen, server_for
from tests.project import ROOT
from tests.releases import FIXTURES

MODEL = FIXTURES / "frozen/model.onnx"
IMAGES = sorted((FIXTURES / "images").iterdir())
DISC = IMAGES[0].read_bytes()


def client_of(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=120)


@contextmanager
def serving(service=None, token=None, port=0, **limits):
    """In this process. Gives a client."""
    server = server_for(create_app(service or Service(MODEL, Limits(**limits)), Token(token)))
    with listen(port) as listener, client_of(address(listener)) as client:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join(60)
    assert not thread.is_alive()


@contextmanager
def serve_command(*arguments, cwd=ROOT):
    command = [sys.executable, "-m", "scenepipe", "serve", "--port", "0", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=cwd, text=True, **pipes) as process:
        try:
            found = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            assert found, process.stderr.read()
            with client_of(found[0]) as client:
                yield process, client
        finally:
            process.kill()


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=120)


def begin(client, length, sent=b"", path="/predict"):
    """A POST of which only `sent` has gone out. With nothing sent, it asks before it sends."""
    connection, asks = connect(client), "" if sent else "Expect: 100-continue\r\n"
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{asks}Content-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + sent)
    return connection


def answer_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never came about")
