"""`ruleout export`, against ONNX Runtime; and what `predict` imports."""

import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from sklearn.naive_bayes import GaussianNB
from torch import nn

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.columns import Columns
from ruleout._features.images import Pixels
from ruleout._features.words import Tfidf
from ruleout.errors import InputError


@pytest.fixture
def exported(command):
    """Export a model, check that ONNX Runtime gives what it gives, and return the metadata."""
    runtime = pytest.importorskip("onnxruntime")

    def check(model, X, **inputs):
        model.save("model")
        told = command("export model --onnx model.onnx --json").json
        assert list(told["inputs"]) == list(inputs)
        if "dates" in inputs:  # Older ones lack a cosine in double precision, as the manual says.
            pytest.importorskip("onnxruntime", "1.29")
        if pytest.importorskip("onnx").load("model.onnx").ir_version > 11:
            pytest.importorskip("onnxruntime", "1.24")
        types = {"float": np.float32, "double": np.float64, "string": object}
        assert told["inputs"].get("numbers", {"type": "double"})["type"] == "double"
        session = runtime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
        inputs = {k: np.array(v, types[told["inputs"][k]["type"]]) for k, v in inputs.items()}
        expected = model.predict_proba(X)
        assert np.ptp(expected, axis=0).max() > 0.01
        probabilities, predictions = session.run(["probabilities", "prediction"], inputs)
        np.testing.assert_allclose(probabilities, expected, atol=2e-4)
        assert predictions.tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()
        one = session.run(None, {name: value[:1] for name, value in inputs.items()})[0]
        np.testing.assert_allclose(one, expected[:1], atol=2e-4)
        none = session.run(None, {name: value[:0] for name, value in inputs.items()})
        assert [output.shape for output in none] == [(0, len(model.classes_)), (0,)]
        about = session.get_modelmeta().custom_metadata_map
        return {key: json.loads(value) for key, value in about.items()}

    return check


def fit(X, y, model, loss="auto", **options):
    return RuleOutClassifier(model, loss, "uniform", encoder="none", **options).fit(X, y)


@pytest.fixture(scope="module")
def table(clouds):
    """Numbers with gaps, a long tail and a far mean, and categories with gaps."""
    x, truth, y = (part[::15] for part in clouds)
    frame = pd.DataFrame(x.astype(np.float32), columns=list("abcdef"))
    frame.insert(1, "soil", np.where(truth == 3, "sand", np.resize(["clay", None, "löss"], 400)))
    frame.loc[::7, "a"] = np.nan
    frame["b"] = np.exp((frame["b"] - 100) / 5)
    frame["c"] = (frame["c"] / 10).round() + 16_000_000
    return frame, np.array(["ant", "bee", "cat", "dog"])[np.asarray(y).argmax(axis=1)]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "linear"},
        {"model": "mlp", "loss": "cpe", "epochs": 3},
    ],
)
def test_a_table_with_its_preprocessing(exported, table, options):
    frame, wrong = table
    model = fit(frame, wrong, **options)
    frame = frame.copy()
    frame.loc[3, ["soil", "d", "e"]] = "unseen", np.nan, 1e20
    soil = frame[["soil"]].fillna("").to_numpy(object)
    about = exported(model, frame, numbers=frame[list("abcdef")].to_numpy(), categories=soil)
    assert about["classes"] == ["ant", "bee", "cat", "dog"]
    assert about["columns"] == {"numbers": list("abcdef"), "categories": ["soil"]}


def test_words_for_a_gap_are_gaps_as_in_a_file(exported, command):
    soil, note = ["clay", "N/A", "sand"], ["it is a wet field", "null or not", "Null"]
    frame = pd.DataFrame({"soil": soil * 20, "note": note * 20, "crop": list("abc") * 20})
    frame.to_csv("crops.csv", index=False)
    command("fit crops.csv --is crop --text note --model linear --encoder none --out crops")
    new = pd.DataFrame({"soil": ["n/A", "", "?", "clay", "sand"], "note": [*note, "n/a", ""]})
    model = ruleout.load("crops")
    exported(model, new, texts=new[["note"]], categories=new[["soil"]])


def test_the_command_names_types_as_numpy_does(command, table):
    pytest.importorskip("onnx")
    fit(*table, "linear").save("model")
    assert "numbers: float64 (rows, 6)" in command("export model --onnx model.onnx").out


def pooled(*models):
    members = [replace(m.stored_.members[0], weight=0.3 * at) for at, m in enumerate(models, 1)]
    return models[0].adopt(replace(models[0].stored_, members=members))


def seconds(dates):
    return (dates - pd.Timestamp(0)).dt.total_seconds()


def random_table(rng, n):
    """Numbers that float32 can't tell apart, dates whose sines tie, and gaps in all but `full`."""
    frame = pd.DataFrame(
        {
            "start": pd.Timestamp("1969-12-01") + pd.to_timedelta(rng.integers(3000, size=n), "h"),
            "fine": 1 + rng.integers(50, size=n) * 1e-9,
            "town": rng.choice([f"Town {at}" for at in range(12)], n),
            "end": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "full": rng.normal(size=n).round(1),
        }
    )
    signs = [frame["start"].dt.hour > 11, frame["end"].dt.day_of_week % 2, frame["full"] > 0.5]
    signs += [frame["fine"] > 1 + 25e-9, frame["town"].str[-1].astype(int) % 2]
    truth = np.choose(rng.integers(5, size=n), np.array(signs, dtype=int)) + (frame["full"] < -1)
    gaps = (rng.random(frame.shape) < 0.1) & (frame.columns != "full")
    return frame.mask(gaps), ruleout.labels(is_=truth)


@pytest.mark.parametrize("seed", range(2))
def test_any_table_through_trees_and_a_kernel(exported, seed):
    rng = np.random.default_rng(seed)
    X, y = random_table(rng, 240)
    model = pooled(fit(X, y, "trees"), fit(X, y, "kernel"))
    new = random_table(rng, 500)[0]
    new.loc[::11, "full"] = np.nan
    new.loc[:3, "town"] = ["TOWN 1", "town 2", "Elsewhere", "Town 3"]
    about = exported(
        model,
        new,
        numbers=new[["fine", "full"]],
        dates=new[["start", "end"]].apply(seconds),
        categories=new[["town"]].fillna(""),
    )
    assert about["columns"]["dates"] == ["start", "end"]


def test_large_close_numbers_keep_their_digits(exported):
    truth = np.arange(90) % 3
    x = 1e9 + truth[:, None] + np.random.default_rng(0).normal(scale=0.3, size=(90, 2))
    exported(fit(x, ruleout.labels(is_=truth), "linear"), x, numbers=x)


def test_runtimes_that_misread_splits_by_categories_must_refuse_them(exported):
    """ONNX Runtime 1.23 reads files up to version 11, and 1.21 up to version 10."""
    onnx, rng = pytest.importorskip("onnx"), np.random.default_rng(0)
    codes = rng.integers(40, size=(900, 1))
    y = ruleout.labels(is_=rng.integers(2, size=40)[codes[:, 0]])
    exported(fit(codes, y, "trees"), codes, numbers=codes)
    assert onnx.load("model.onnx").ir_version == 10
    X = pd.DataFrame({"shop": pd.Categorical([f"s{code}" for code in codes[:, 0]])})
    exported(fit(X, y, "trees"), X, categories=X)
    assert onnx.load("model.onnx").ir_version == 12


def test_export_replaces_only_an_onnx_file(table, tmp_path):
    pytest.importorskip("onnx")
    model = fit(*table, "linear")
    model.save(other := tmp_path / "other.ruleout")
    table[0].to_csv(rows := tmp_path / "rows.csv")
    for path in (other, rows):
        before = path.read_bytes()
        with pytest.raises(InputError, match=path.name):
            model.to_onnx(path)
        assert path.read_bytes() == before
    model.to_onnx(path := tmp_path / "model.onnx")
    first = path.read_bytes()
    fit(*table, "kernel").to_onnx(path)
    assert path.read_bytes() != first


def test_trees_that_never_split(exported):
    frame, wrong = pd.DataFrame({"d": [1.0, 2, 8, 9]}), ["a", "a", "b", "b"]
    model = pooled(fit(0 * frame, wrong, "trees"), fit(frame, wrong, "linear"))
    text = model.stored_.members[0].predictor.models[0]
    assert set(re.findall(r"num_leaves=(\d+)", text)) == {"1"}
    exported(model, frame, numbers=frame)


def test_trees_on_a_few_texts_split_on_no_rounding_error(exported):
    rng = np.random.default_rng(0)
    texts = [f"{a} {b} please now" for a in ("lost card", "a loan", "my app") for b in "abcdefgh"]
    X = np.resize(texts, 240).tolist()
    model = fit(X, ruleout.labels(is_=rng.integers(3, size=240)), "trees")
    exported(model, texts, texts=np.c_[texts])


PIECES = [
    *"aAbB éÉßẞİıIΣσςΟǅ'.,-_:09²½ \t\n\r\x00\x1c\xa0\u3000",
    *["e\u0301", "\u0307", "\u0345", "\u200c", "\u200d", "\xad", "\ue000", "\U0001faff", "😀", "𐐀"],
    *["हिन्दी", "ि", "भाषा", "中文", "カード", "بطاقة", "ไม่", "ΟΔΟΣ", "none", "Card", " ", " ", " "],
]


def test_any_text_gets_the_same_features():
    runtime = pytest.importorskip("onnxruntime")
    from ruleout._export.graph import Graph
    from ruleout._export.texts import Texts

    rng = np.random.default_rng(0)
    sizes = [*rng.integers(12, size=596), 0, 400, 400, 1]
    texts = ["".join(PIECES[at] for at in rng.integers(len(PIECES), size=n)) for n in sizes]
    texts[0] = texts[1] = "x" * 3000
    cells = np.array([texts, [""] * 600], dtype=object).T
    known, every = (Columns(np.empty((n, 0)), texts=list(cells[:n].T)) for n in (300, 600))
    blocks = [Tfidf.fit(known, at, analyzer) for at in (0, 1) for analyzer in ("word", "char_wb")]
    blocks.append(replace(blocks[0], marks=False))
    graph = Graph()
    reader = Texts(graph, graph.input("texts", [2], 8, None), blocks)
    for at, block in enumerate(blocks):
        graph.output(str(at), reader.tfidf(block), [len(block.terms)], 1)
    session = runtime.InferenceSession(graph.serialize())
    expected = [block(every) for block in blocks]
    assert all(expected[at][300:].nnz > 100 for at in (0, 1, 4))
    for rows in (slice(2), slice(2, 600), slice(596, 597), slice(599, 600)):
        for found, wanted in zip(session.run(None, {"texts": cells[rows]}), expected, strict=True):
            assert np.abs(found - wanted[rows].toarray()).max() < 1e-6


@pytest.mark.parametrize("name", ["linear", "trees", "kernel", "text"])
def test_a_model_of_the_first_release(exported, name):
    folder = Path(__file__).parents[1] / "classifier"
    X = runpy.run_path(folder / "test_saved_models.py")["MODELS"][name][0]
    inputs = {"numbers": X} if name == "kernel" else {"texts": np.c_[X]}
    if name in ("linear", "trees"):
        inputs = {"numbers": X[["size", "price"]], "dates": X[["day"]].apply(seconds)}
        inputs["categories"] = X[["colour"]].fillna("")
    exported(ruleout.load(folder / "saved" / "v1" / f"{name}.ruleout"), X, **inputs)


def test_the_manual_makes_the_embeddings_that_the_graph_takes(exported, tmp_path, monkeypatch):
    monkeypatch.setattr("ruleout._features.encoders.half_precision", lambda device: False)
    root = Path(__file__).parents[2]
    words = ["i", "lost", "my", "card", "why", "is", "the", "loan", "rate", "so", "high"]
    make = runpy.run_path(f"{root}/tests/classifier/test_encoders.py")["text_encoder"]
    rows = [" ".join(one) for one in np.random.default_rng(0).choice(words, (60, 5))]
    y = ruleout.labels(is_=["card" if "card" in row else "loan" for row in rows])
    model = RuleOutClassifier("kernel", encoder=make(tmp_path / "encoder", words)).fit(rows, y)
    model.to_onnx("tickets.onnx")
    blocks = re.findall(r"(?s)```python\n(.*?)```", (root / "docs" / "shipping.md").read_text())
    exec(next(block for block in blocks if "SentenceTransformer" in block), names := {})
    expected = model.predict_proba(names["texts"])
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(names["probabilities"], expected, atol=2e-4)

    frame = pd.DataFrame({"size": np.arange(60.0), "a": rows, "b": rows[::-1]})
    model.fit(frame, y)
    a, b = (names["encoder"].encode(list(frame[c]), normalize_embeddings=True) for c in "ab")
    exported(model, frame, text_embeddings_2=b, text_embeddings=a, numbers=frame[["size"]])


def test_a_pool_of_linear_and_cnn_on_colour_images_that_it_shrinks(exported, pictures):
    small, _, y = (part[:48] for part in pictures)
    x = np.stack([small, 255 - small, small // 2], axis=-1).repeat(9, axis=1).repeat(11, axis=2)
    cnn = fit(x, y, "cnn", "log", epochs=2)
    exported(pooled(fit(x, y, "linear"), cnn), x, images=x)
    assert str(Path(sys.prefix)).encode() not in Path("model.onnx").read_bytes()


def test_flat_images(exported, pictures):
    x, _, y = (part[:90] for part in pictures)
    x = x.repeat(2, axis=1).repeat(2, axis=2).reshape(90, -1)
    model = fit(x, y, "kernel")
    assert isinstance(model.stored_.members[0].view.block, Pixels)
    exported(model, x, numbers=x)


def test_image_files_go_in_as_pixels(exported, pictures):
    images, _, y = (part[:90] for part in pictures)
    paths = [f"{at}.png" for at in range(90)]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    exported(fit(paths, y, "mlp", epochs=3), paths, images=images[..., None])


def test_a_sparse_matrix_goes_in_dense(exported, pictures):
    images, _, y = (part[:90] for part in pictures)
    x = np.pad(images.reshape(90, -1), [(0, 0), (0, 500)])
    exported(fit(sparse.csr_array(x), y, "linear"), sparse.csr_array(x), numbers=x)


def test_a_module_of_ones_own_takes_large_ids(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    made = runpy.run_path(f"{Path(__file__).parents[1]}/classifier/test_token_ids.py")
    x, truth, y = made["tokens"]()
    x += 12 * 2**58
    module = made["Through"](lambda x, bag: bag(x % 12), nn.EmbeddingBag(12, 3))
    model = RuleOutClassifier(module, **made["QUICK"]).fit(x, y)
    inputs = model.to_onnx(path := tmp_path / "model.onnx")
    assert inputs["inputs"]["type"] == "int64"
    probabilities, predictions = runtime.InferenceSession(path).run(None, {"inputs": x})
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=2e-4)
    assert predictions.tolist() == truth.tolist()
    assert sys.prefix.encode() not in path.read_bytes()


def test_what_no_graph_can_hold_is_refused(command, table, monkeypatch):
    pytest.importorskip("onnx")
    X, y = table[0][["d", "e"]][::10], table[1][::10]
    fit(X, y, nn.Linear(2, 4), epochs=1).save("model")
    assert "a module of your own" in command("export model --onnx model.onnx", status=2).err
    branching = nn.Linear(2, 4)
    branching.register_forward_hook(lambda module, x, z: z if z.sum() > 0 else z + 1)
    with pytest.raises(InputError, match="torch can't make a graph"):
        fit(X, y, branching, epochs=1).to_onnx("model.onnx")
    with pytest.raises(InputError, match="holds a scikit-learn classifier"):
        fit(X, y, GaussianNB()).to_onnx("model.onnx")
    monkeypatch.setattr("ruleout._export.graph._MOST_BYTES", 100)
    with pytest.raises(InputError, match="one ONNX file holds at most 2"):
        fit(X, y, "linear").to_onnx("model.onnx")
    assert not Path("model.onnx").exists()


def test_a_missing_extra_is_named_and_the_model_is_not_overwritten(command, monkeypatch, table):
    fit(*table, "linear").save("model")
    assert "would overwrite" in command("export model --onnx model", status=2).err
    for stand_in in (None, ModuleType("onnx")):  # The second is what a folder `onnx` imports as.
        monkeypatch.setitem(sys.modules, "onnx", stand_in)
        assert 'pip install ".[onnx]"' in command("export model --onnx model.onnx", status=2).err


def test_predict_leaves_slow_imports_out(command, table):
    for model in ("linear", "trees"):
        fit(table[0][::10], table[1][::10], model).save(model)
    table[0].to_csv("rows.csv", index=False)
    code = """import sys, ruleout._cli as cli
for model in sys.argv[1:]:
    assert not cli.main(["predict", model, "rows.csv", "--out", "out.csv"])
    print("imported", *sys.modules)"""
    words = [sys.executable, "-c", code, "linear", "trees"]
    out = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    linear, trees = ({*line.split()} for line in re.findall("(?m)^imported .*", out))
    assert "pyarrow" in linear
    assert not {"torch", "sklearn", "scipy.special", "lightgbm"} & linear
    assert "torch" not in trees
