"""Downloads, against a local server that cuts and corrupts its replies."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from ruleout import papers
from ruleout.errors import InputError
from ruleout.papers import _loaders
from ruleout.papers._loaders import DOWNLOADS, checksum, fetch

BODY = b"".join(b"%d %d\n" % (row, row % 7) for row in range(200))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.server.requests += 1
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault != "hang up":
            body = self.server.body
            self.send_response(200)
            if fault != "cut, no length":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if fault == "corrupt":
                body = body[:30] + bytes([body[30] ^ 1]) + body[31:]
            self.wfile.write(body[:50] if fault in ("cut", "cut, no length") else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.requests, server.body = [], 0, BODY
        url = f"http://127.0.0.1:{server.server_port}/file"
        server.download = "set/file.data", hashlib.sha256(BODY).hexdigest(), url
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once(server, cache):
    assert fetch(*server.download).read_bytes() == BODY
    assert fetch(*server.download) == cache / "set" / "file.data"
    assert server.requests == 1


@pytest.mark.parametrize("fault", ["cut", "cut, no length", "corrupt", "hang up", 503])
def test_a_passing_fault_is_retried(server, cache, fault):
    server.faults = [fault, fault]
    path = fetch(*server.download)
    assert (path.read_bytes(), files(cache), server.requests) == (BODY, [path], 3)


@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [("cut", "IncompleteRead", 3), ("corrupt", "checksum", 3), (404, "404", 3)],
)
def test_a_lasting_fault_is_named_and_leaves_nothing(server, cache, fault, cause, requests):
    server.faults = [fault] * 3
    with pytest.raises(InputError, match=f"{cause}.*--data DIR"):
        fetch(*server.download)
    assert (files(cache), server.requests) == ([], requests)


def test_a_mirror_stands_in_for_a_host_that_is_down(server, cache):
    path, sha256, url = server.download
    mirrored = path, sha256, f"{url} {url}-mirror"
    server.faults = [503] * 3 + ["corrupt"] * 3
    with pytest.raises(
        InputError, match=r"503.*file-mirror: its checksum.*save it as .*file\.data"
    ):
        fetch(*mirrored)
    server.faults = [503] * 3
    assert fetch(*mirrored).read_bytes() == BODY
    assert [len(urls.split()) for urls in DOWNLOADS.loc["kmnist", "urls"]] == [2] * 4


def test_a_damaged_file_in_the_cache_is_replaced(server):
    fetch(*server.download).write_bytes(BODY[:-1])
    assert fetch(*server.download).read_bytes() == BODY


def test_a_gzip_file_is_verified_by_its_content(server):
    server.body, server.faults = gzip.compress(BODY, 1), ["corrupt", "cut, no length"]
    assert gzip.decompress(fetch("a-ubyte.gz", *server.download[1:]).read_bytes()) == BODY
    assert server.requests == 3


def test_a_data_set_loads_from_its_download(server, monkeypatch):
    monkeypatch.setattr(_loaders, "DOWNLOADS", pd.DataFrame([server.download], ["control"]))
    server.faults = ["cut"]
    data = papers.load_dataset("control")
    assert data.x[199].tolist() == [199, 199 % 7]
    assert data.y.tolist() == [0] * 100 + [1] * 100


@pytest.mark.parametrize(
    "name", ["mnist", "fashion-mnist", "kmnist", "yeast", "dermatology", "control"]
)
def test_the_checksums_are_those_of_the_real_files(data_folder, name):
    for path, sha256, _ in DOWNLOADS.loc[[name]].to_numpy():
        assert checksum(data_folder / path, path) == sha256
