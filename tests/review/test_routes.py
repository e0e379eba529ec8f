import io
import mimetypes

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def sitting(sit, table, tmp_path):
    return sit(table, tmp_path / "answers.csv")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"Host": "localhost.other.test:8642"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused(sitting, headers):
    body = {"turn": sitting.state["turn"], "answer": "yes"}
    assert sitting.client.post("/answer", json=body, headers=headers).status_code == 403
    for route in ("/", "/state", "/image/0/0", "/static/review.js"):
        assert sitting.client.get(route, headers=headers).status_code == 403
    ours = {"Host": "127.0.0.1:8642", "Origin": "http://127.0.0.1:8642"}
    assert sitting.client.post("/answer", json=body, headers=ours).json["counts"]["yes"] == 1


@pytest.mark.parametrize(
    ("body", "kind", "status"),
    [
        ('{"turn": "x", "answer": "yes"}', "text/plain", 415),
        ('{"turn": "x", "answer": "maybe"}', "application/json", 400),
        ('{"turn": [], "answer": "yes"}', "application/json", 400),
        ("[" * 4000, "application/json", 400),
        (" " * 5000, "application/json", 413),
    ],
    ids=range(5),
)
def test_malformed_requests_change_nothing(sitting, body, kind, status):
    before = sitting.state
    assert sitting.client.post("/answer", data=body, content_type=kind).status_code == status
    assert sitting.state == before


def test_the_pages_files_keep_their_types_whatever_the_system_says(sitting, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_, **__: ("text/plain", None))
    routes = ("/", "/static/review.js", "/static/review.css", "/static/icon.svg", "/static/no.js")
    types = [sitting.client.get(route).mimetype for route in routes]
    assert types == [
        "text/html",
        "text/javascript",
        "text/css",
        "image/svg+xml",
        "application/json",
    ]


def test_a_request_sent_twice_counts_once(sitting):
    sitting.press("no")
    for route in ("/answer", "/undo"):
        body = {"turn": sitting.state["turn"], "answer": "yes"}
        assert [sitting.client.post(route, json=body).status_code for _ in "12"] == [200, 409]
    assert sitting.state["counts"] == {"yes": 0, "no": 1, "skip": 0}


def test_only_the_tables_pictures_are_served(sit, tmp_path):
    for name in ("red.png", "unlisted.png"):
        Image.new("RGB", (2000, 1000), "red").save(tmp_path / name)
    (tmp_path / "notes.png").write_text("private")
    (tmp_path / "data.csv").write_text("name,photo\nunlisted.png,red.png\nb,notes.png\n")
    sitting = sit(
        tmp_path / "data.csv", tmp_path / "out/answers.csv", image=("photo",), text=("name",)
    ).begin([(0, 0)])
    reply = sitting.client.get(sitting.state["question"]["fields"][0]["image"])
    picture = Image.open(io.BytesIO(reply.data))
    assert (picture.size, picture.getpixel((5, 5))) == (
        (1024, 512),
        pytest.approx((255, 0, 0), abs=2),
    )
    others = ["image/0/1", "image/1/0", "image/2/0", "image/3/0", "image/0/2", "image/-1/0"]
    for route in [*others, "unlisted.png", "image/unlisted.png", "static/../server.py"]:
        assert sitting.client.get(route).status_code == 404, route
    sitting.press("yes")
    assert '"../red.png"' in (tmp_path / "out/answers.csv").read_text()


def test_an_array_of_images_is_shown_and_continued(sit, tmp_path):
    np.savez(tmp_path / "data.npz", images=np.random.default_rng(0).integers(9, size=(5, 6, 8)))
    sitting = sit(tmp_path / "data.npz", tmp_path / "answers.csv")
    reply = sitting.client.get(sitting.state["question"]["fields"][0]["image"])
    assert Image.open(io.BytesIO(reply.data)).size == (8, 6)
    sitting.press("yes")
    assert sit(tmp_path / "data.npz", tmp_path / "answers.csv").state["done"] == 1


def test_dropped_columns_are_not_shown(sit, table, tmp_path):
    assert list(sit(table, tmp_path / "answers.csv", drop=("shade",)).cells) == ["x"]
