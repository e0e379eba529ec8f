"""A file in chunks is the file read whole, and the commands give the same either way."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleout
from ruleout._io.cells import strings
from ruleout._io.delimited import delimited_chunks
from ruleout._io.parsers import plain_numbers
from ruleout._io.read import TableFile, concat_tables, read_table
from ruleout._io.source import Source
from ruleout._io.write import Spool
from ruleout.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
CELLS = ["", "1.5", "é", '"a,b"', '"two\nlines"', '"say ""hi""\n""twice"""', '5" pipe', "'=1"]


def contents(table):
    return {name: cells.to_pylist() for name, cells in table.columns.items()}, [
        table.rows([row]) for row in range(len(table))
    ]


@given(
    st.lists(st.tuples(*[st.sampled_from(CELLS)] * 2) | st.just(()), min_size=20, max_size=60),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
    st.integers(120, 300),
)
def test_any_cut_falls_between_rows(tmp_path_factory, rows, ending, opening, size):
    lines = ["n,a,b", *[",".join([f"r{at}", *row]) if row else "" for at, row in enumerate(rows)]]
    path = tmp_path_factory.mktemp("cut") / "rows.csv"
    path.write_bytes((opening + ending.join([*lines, "last,1,2", ""])).encode())
    with warnings.catch_warnings(action="ignore"):
        parts = list(delimited_chunks(Source(path), {"n", "a"}, size))
        assert contents(concat_tables(parts)) == contents(read_table(path, ["n", "a"]))


def test_units_and_totals_count_only_at_the_ends(tmp_path):
    rows = [f"item{at},{'kg' if at % 7 == 3 else at}" for at in range(400)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["name,size", *rows, "Total,12"]))
    parts = list(delimited_chunks(Source(path), set(), 200))
    assert len(parts) > 15
    assert concat_tables(parts).columns["name"].to_pylist() == [f"item{at}" for at in range(400)]


@pytest.fixture(scope="module")
def frame(clouds):
    x, truth, y = clouds
    names = np.array(["ant", "bee", "cat", "dog"])
    frame = pd.DataFrame(x.round(4), columns=list("abcdef"))
    frame["soil"] = np.where(
        truth == 3, "sand", np.random.default_rng(1).choice(["clay", ""], 6000)
    )
    frame["day"] = [f"2024-01-{1 + at % 28:02}" for at in range(6000)]
    return frame.assign(wrong=names[np.asarray(y).argmax(axis=1)]), names[truth]


def save(frame, kind):
    if kind == "folder":
        frame.assign(part=np.arange(len(frame)) // 2000).to_parquet(kind, partition_cols=["part"])
    else:
        (frame.to_parquet if kind.endswith("parquet") else frame.to_csv)(kind, index=False)


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet", "folder"])
def test_a_large_sorted_file_is_fitted_and_predicted(command, monkeypatch, frame, name):
    frame, truth = frame
    save(frame, name)
    assert len(list(TableFile(name, [], None, 50_000))) > 3
    drop = "--drop part" * (name == "folder")
    options = f"--not wrong --model linear {drop} --memory 0.0005 --json"
    report = "--report report.html" * (name == "rows.csv")
    told = command(f"fit {name} {options} --out model {report}").json
    assert told["rows"] == 6000
    assert told["features"] == dict.fromkeys("abcdef", "number") | {
        "soil": "category",
        "day": "date",
    }
    assert "passes over all the training rows" in " ".join(told["summary"])
    assert told["estimate"]["rows"] == 1200
    command(f"predict model {name} --proba --not wrong --out whole.csv")
    monkeypatch.setattr("ruleout._io.read.CHUNK_BYTES", 50_000)
    assert command(f"predict model {name} --proba --not wrong --out parts.csv --json").json[
        "rows"
    ] == len(frame)
    parts = pd.read_csv("parts.csv")
    pd.testing.assert_frame_equal(parts, pd.read_csv("whole.csv"), atol=1e-5)
    assert np.mean(parts["prediction"] == truth) > 0.92
    assert (parts["prediction"] != frame["wrong"]).all()


@pytest.fixture(scope="module")
def model(tmp_path_factory, frame):
    path = tmp_path_factory.mktemp("model") / "model"
    some = frame[0][::20]
    ruleout.RuleOutClassifier("linear").fit(some[["a", "b"]], some["wrong"]).save(path)
    return path


@pytest.mark.parametrize("out", ["parquet", "json", "jsonl", "csv.gz", "xlsx"])
def test_every_output_is_the_same_in_chunks(command, monkeypatch, frame, model, out):
    """One column is whole numbers until its last row, and one is numbers until then."""
    rows = frame[0][["a", "b"]][:900].assign(p=[*"1" * 899, "1.5"], q=[*"1" * 899, "007"])
    rows.to_csv("rows.csv", index=False)
    command(f"predict {model} rows.csv --out whole.{out}")
    monkeypatch.setattr("ruleout._io.read.CHUNK_BYTES", 4096)
    command(f"predict {model} rows.csv --out parts.{out}")
    whole, parts = (contents(read_table(f"{name}.{out}"))[0] for name in ("whole", "parts"))
    confidences = [np.array(table.pop("confidence"), float) for table in (whole, parts)]
    np.testing.assert_allclose(*confidences, atol=1e-6)
    assert parts == whole
    assert parts["q"][-2:] == ["1", "007"]


def test_a_late_bad_row_is_named_and_the_old_output_stays(
    command, monkeypatch, tmp_path, frame, model
):
    rows = frame[0][["a", "b"]].copy()
    rows.loc[5000, "b"] = np.inf
    rows.to_csv("rows.csv", index=False)
    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr("ruleout._io.read.CHUNK_BYTES", 4096)
    assert "row 5002, column 'b'" in command(f"predict {model} rows.csv --out out.csv", 2).err
    assert {file.name for file in tmp_path.iterdir()} == {"rows.csv", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "old"


def test_ids_unite_across_chunks_and_counters_are_left_out(command, frame):
    """Each item's second label stands far below its first, and one class is named only there."""
    first = frame[0][["a", "b"]][:2000].assign(key=np.arange(2000) * 7, wrong="ant")
    first.loc[::2, "wrong"] = "bee"
    rows = pd.concat([first, first.assign(wrong="cat")], ignore_index=True)
    rows.insert(0, "n", np.arange(4000))
    rows.to_csv("rows.csv", index=False)
    options = "--not wrong --id key --model linear --selection uniform --memory 0.0002 --json"
    told = command(f"fit rows.csv {options} --out model").json
    assert (told["rows"], told["items"], told["classes"]) == (4000, 2000, ["ant", "bee", "cat"])
    assert told["left_out"] == {"n": "details of the single label", "key": "named by --id"}


def test_row_numbers_are_known_across_the_holes_of_a_sample(monkeypatch, tmp_path, frame):
    monkeypatch.setattr("ruleout._data.source._SAMPLE_ROWS", 500)
    frame[0].assign(n=np.arange(6000) + 7).to_csv(path := tmp_path / "rows.csv", index=False)
    data = ruleout.read(path, not_="wrong", memory=0.0005)
    places = data.scan.places
    assert (len(places), data.features.left_out) == (500, {"n": "row numbers"})
    assert data.scan.sample.text("n").to_pylist() == [str(place + 7) for place in places]
    assert abs(places.mean() - 3000) < 300


@pytest.mark.parametrize("images", [False, True])
def test_npy_with_its_labels_beside_it(command, monkeypatch, pictures, images):
    x, truth, y = pictures
    np.save("x.npy", x if images else x.reshape(len(x), -1))
    np.save("y.npy", np.asarray(y).argmax(axis=1))
    options = "--model linear --selection uniform --memory 0.0002 --holdout 0 --out model"
    assert "A sample of 1,000" in command(f"fit x.npy --not y.npy {options}").out
    monkeypatch.setattr("ruleout._io.read.CHUNK_BYTES", 20_000)
    command("predict model x.npy --out out.csv")
    assert np.mean(pd.read_csv("out.csv")["prediction"] == truth) > 0.95
    np.save("short.npy", np.asarray(y).argmax(axis=1)[:700])
    refusal = command(f"fit x.npy --not short.npy {options}", 2).err
    assert "short.npy has 700 rows, and x.npy has 1,300" in refusal


def test_a_folders_files_may_differ_in_order_and_width_of_type(tmp_path):
    (tmp_path / "year=2024").mkdir()
    pd.DataFrame({"a": [1], "b": ["x"]}).to_parquet(tmp_path / "one.parquet")
    pd.DataFrame({"b": ["y"], "a": [2.5]}).to_parquet(tmp_path / "year=2024" / "two.parquet")
    (tmp_path / "_SUCCESS").touch()
    found = contents(read_table(tmp_path))[0]
    assert found == {"a": [1, 2.5], "b": ["x", "y"], "year": [None, "2024"]}
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "three.parquet")
    with pytest.raises(InputError, match="differ in the columns 'b'"):
        list(TableFile(str(tmp_path), [], None))


def test_a_part_of_the_input_folder_is_not_overwritten(command, tmp_path, frame, model):
    (tmp_path / "parts").mkdir()
    frame[0][:5].to_parquet("parts/one.parquet")
    assert "would overwrite" in command(f"predict {model} parts --out parts/one.parquet", 2).err


def test_damaged_and_empty_inputs_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a folder with no \.parquet file"):
        TableFile(str(tmp_path), [], None)
    text = "a,b\n" + "".join(f"{at},{at * at}\n" for at in range(20_000))
    (cut := tmp_path / "cut.csv.gz").write_bytes(gzip.compress(text.encode())[:-500])
    with pytest.raises(InputError, match="cut or damaged gzip"):
        list(TableFile(str(cut), [], None, 5000))
    np.save(pickled := tmp_path / "objects.npy", np.array([{}] * 5000), allow_pickle=True)
    with pytest.raises(InputError, match="pickled"):
        list(TableFile(str(pickled), [], None, 100))


@given(st.sets(st.integers(0, 39_999), min_size=1))
def test_the_spool_gives_back_any_rows(rows):
    spool = Spool(pa.table({"n": part}) for part in np.split(np.arange(40_000), [700, 701]))
    assert spool.take(np.array(sorted(rows)))["n"].to_pylist() == sorted(rows)
    every = np.arange(min(rows), 40_000, 301)
    assert spool.take(every)["n"].to_pylist() == every.tolist()


@given(st.lists(st.text("019.+-e", max_size=5), min_size=2, max_size=3))
def test_plain_numbers_are_numbers(cells):
    text = strings(["not this", *cells])[1:]
    if (found := plain_numbers(text)) is not None:
        np.testing.assert_array_equal(found, [float(cell or "nan") for cell in cells])


def test_answers_on_texts_in_groups(command, frame):
    """The estimate's rows come in whole groups of 100, so they number a multiple of 100."""
    truth = frame[1][::3]
    suggested = np.random.default_rng(0).choice(np.unique(truth), 2000)
    rows = {
        "note": [f"saw one {name} near gate {at % 150}" for at, name in enumerate(truth)],
        "guess": suggested,
        "right": np.where(suggested == truth, "yes", "no"),
        "audit": np.arange(2000) % 2 == 0,
        "site": np.arange(2000) % 20,
    }
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    options = "--suggested guess --answer right --group site --model linear --memory 0.0001"
    told = command(f"fit rows.csv {options} --holdout 0.22 --out model --json").json
    assert told["features"] == {"note": "text"}
    assert told["labels"] == {"answer": 1000, "audit": 1000}
    assert told["summary"][-1].startswith("400 rows were set aside")
    assert np.mean(ruleout.load("model").predict(pd.DataFrame(rows)) == truth) > 0.95


def test_pixels_in_a_parquet_column(command, pictures):
    x, truth, y = pictures
    wrong = np.asarray(y).argmax(axis=1)
    pd.DataFrame({"image": x.tolist(), "wrong": wrong}).to_parquet("rows.parquet")
    options = "--model linear --selection uniform --memory 0.001 --out model"
    command(f"fit rows.parquet --not wrong {options}")
    assert np.mean(ruleout.load("model").predict(x) == truth) > 0.95
