import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ruleout.errors import InputError

RNG = np.random.default_rng(0)
N = 600
TRUTH = RNG.integers(4, size=N)
NAMES = np.array(["ant", "bee", "cow", "doe"])
NOT = NAMES[(TRUTH + RNG.integers(1, 4, size=N)) % 4]


@pytest.mark.parametrize(
    ("name", "cells", "what"),
    [
        ("n", np.arange(N), "row numbers"),
        ("Bean ID", RNG.permutation(3 * N)[:N], "IDs"),
        ("ticket", [f"T-{at:x}" for at in RNG.permutation(N)], "IDs"),
    ],
)
def test_ids_are_left_out_unless_kept(understand, name, cells, what):
    found = understand({name: cells, "not": NOT}, not_=["not"])
    assert found.left_out == {name: what}
    assert f"{name!r} looks like {what}" in found.said
    kept = understand({name: cells, "not": NOT}, not_=["not"], keep=[name])
    assert (list(kept.kinds), kept.left_out, kept.said) == ([name, "size"], {}, "")


def test_an_id_that_repeats_gets_a_hint(understand):
    assert (
        "pass it as --id or --group"
        in understand({"id": np.arange(N) // 2, "not": NOT}, not_=["not"]).said
    )


def test_honest_columns_raise_no_alarm(understand):
    cells = {
        "price": RNG.permutation(50 * N)[:N],
        "paid": RNG.random(N),
        "text": [f"where is order {at}" for at in range(N)],
        "guess": NAMES[np.where(RNG.random(N) < 0.7, TRUTH, RNG.integers(4, size=N))],
        "day": pd.date_range("2020-01-01", periods=N),
        "not": NOT,
    }
    found = understand(cells, not_=["not"])
    assert " ".join(found.kinds.values()) == "number number text category date number"
    assert found.said == ""


@pytest.mark.parametrize("cells", [NAMES[TRUTH], np.char.upper(NAMES[TRUTH]), TRUTH * 10, NOT])
def test_a_column_that_gives_the_label_away(understand, cells):
    assert (
        "'extra' gives the label away"
        in understand({"extra": cells, "not": NOT}, not_=["not"]).said
    )


def test_kinds_can_be_named_and_columns_dropped(understand):
    cells = {
        "zone": [1, 2],
        "title": ["a", "b"],
        "tmp_1": [1, 2],
        "tmp_2": [3, 4],
        "void": ["", "NA"],
    }
    found = understand(
        {**cells, "not": ["p", "q"]},
        not_=["not"],
        category=["Zone"],
        text=["title"],
        drop=["tmp_*"],
    )
    assert found.kinds == {"zone": "category", "title": "text", "size": "number"}
    assert found.left_out == {
        "tmp_1": "named by --drop",
        "tmp_2": "named by --drop",
        "void": "empty",
    }


def test_a_review_logs_bookkeeping_is_no_feature(understand):
    log = [
        {
            "text": f"this is message {at}",
            "label": label,
            "answer": answer,
            "meta": {"source": "inbox", "score": 0.4},
            "score": 0.5,
            "_input_hash": -at,
            "_timestamp": 1700000000 + at,
            "_annotator_id": "first",
        }
        for at, (label, answer) in enumerate(
            zip("abc", ["accept", "reject", "ignore"], strict=True)
        )
    ]
    assert understand(log, suggested="label", answer="answer").kinds == {"text": "text"}
    kept = understand(log, suggested="label", answer="answer", keep=["meta.source"])
    assert list(kept.kinds) == ["text", "meta.source"]


def test_a_text_that_repeats_stays_on_one_side_of_a_split(understand):
    log = [
        {"text": f"message number {at}", "not": name}
        for at, name in zip("0120", "abab", strict=True)
    ]
    assert understand(log, not_=["not"]).groups.tolist() == [0, 1, 2, 0]


def test_single_words_with_nothing_beside_them_are_text(understand):
    records = [{"host": f"shop{at}.example", "not": name} for at, name in enumerate(NOT)]
    assert understand(records, not_=["not"]).kinds == {"host": "text"}


def test_objects_and_vectors_spread_over_columns(understand):
    records = [
        {"v": [1, 2.5], "box": {"w": 3}, "not": "p"},
        {"v": None, "box": {"w": 4}, "not": "q"},
    ]
    frame = understand(records, not_=["not"]).X
    assert list(frame) == ["v_1", "v_2", "box.w"]
    np.testing.assert_array_equal(frame, [[1, 2.5, 3], [np.nan, np.nan, 4]])
    as_text = {"v": [json.dumps([1, 2.5]), json.dumps([3, 4])], "not": ["p", "q"]}
    assert understand(as_text, not_=["not"]).X["v_2"].tolist() == [2.5, 4]


def test_arrays_of_images_and_a_mask(understand, tmp_path):
    images, mask = RNG.integers(255, size=(3, 5, 4), dtype=np.uint8), np.eye(3, dtype=bool)
    np.savez(tmp_path / "data.npz", X=images, mask=mask)
    found = understand(tmp_path / "data.npz", not_=["mask"])
    np.testing.assert_array_equal(found.X, images)
    assert found.ruled_out == [{0}, {1}, {2}]


def test_image_paths_start_from_the_tables_folder(understand, tmp_path):
    (tmp_path / "img").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / "img" / "a.png")
    path = tmp_path / "data.csv"
    path.write_text("file,not\nimg/a.png,p\nimg\\a.png,q\n")
    found = understand(path, not_=["not"])
    assert found.kinds == {"file": "image"}
    assert found.X["file"].tolist() == [str(tmp_path / "img" / "a.png")] * 2
    path.write_text("file,not\nimg/a.png,p\nimg/b.png,q\n")
    with pytest.raises(InputError, match=r"row 3, column 'file': there is no image 'img/b\.png'"):
        understand(path, not_=["not"], image=["file"])


def test_dry_bean_as_it_is(understand, data_folder):
    path = data_folder / "tables" / "dry_bean.csv"
    found = understand(path, is_=["class"])
    meant = pd.read_csv(path, sep=";", decimal=",").drop(columns=["Bean ID", "Class"])
    np.testing.assert_allclose(found.X, meant, rtol=1e-12)
    assert len(found.classes) == 7
