"""What the releases stored and offered, which every later one must still take.

These tests use only the public API and the command. Their files are never made anew.
"""

import contextlib
import http.client
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ruleout._cli import main

SAVED = Path(__file__).parent / "saved"


def run(line):
    """What the command prints."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(line.split()) == 0
    return out.getvalue()


@contextlib.contextmanager
def reviewing(line):
    """Start a review, and give a function that sends it a request."""
    command = [sys.executable, "-m", "ruleout", "review", *line.split(), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:

        def send(route, body=None):
            method, path = route.split()
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as link:
                link.request(
                    method, path, body and json.dumps(body), {"Content-Type": "application/json"}
                )
                reply = link.getresponse()
                kind, content = reply.headers.get_content_type(), reply.read()
            return reply.status, json.loads(content) if kind == "application/json" else kind

        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
            yield send
        finally:
            process.terminate()


@pytest.fixture(name="run")
def _run():
    return run


@pytest.fixture(name="reviewing")
def _reviewing():
    return reviewing


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED, tmp_path / "saved"))


@pytest.fixture
def expected():
    return json.loads((SAVED / "expected.json").read_text())
