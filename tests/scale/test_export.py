"""`ruleout export`, against ONNX Runtime; and what `predict` imports."""

import json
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
from torch import nn

from ruleout import RuleOutClassifier


@pytest.fixture
def exported(command):
    """Export a model, check that ONNX Runtime gives what it gives, and return the metadata."""
    runtime = pytest.importorskip("onnxruntime")

    def check(model, X, **inputs):
        model.save("model")
        told = command("export model --onnx model.onnx --json").json
        assert list(told["inputs"]) == list(inputs)
        session = runtime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
        inputs = {k: v if v.dtype == object else v.astype(np.float32) for k, v in inputs.items()}
        expected = model.predict_proba(X)
        assert np.ptp(expected, axis=0).max() > 0.01
        probabilities, predictions = session.run(["probabilities", "prediction"], inputs)
        np.testing.assert_allclose(probabilities, expected, atol=2e-4)
        assert predictions.tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()
        one = session.run(None, {name: value[:1] for name, value in inputs.items()})[0]
        np.testing.assert_allclose(one, expected[:1], atol=2e-4)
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
        {"model": "mlp", "epochs": 3},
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


def test_a_pool_of_linear_mlp_and_cnn_on_flat_images(exported, pictures):
    x, _, y = (part[:150] for part in pictures)
    x = x.reshape(150, -1)
    models = [fit(x, y, "linear"), fit(x, y, "mlp", epochs=2), fit(x, y, "cnn", epochs=2)]
    members = [
        replace(m._model.members[0], weight=w) for m, w in zip(models, (0.2, 0.5, 2), strict=True)
    ]
    exported(models[0]._adopt(replace(models[0]._model, members=members)), x, numbers=x)
    assert str(Path(sys.prefix)).encode() not in Path("model.onnx").read_bytes()


def test_a_cnn_on_colour_images_that_it_shrinks(exported, pictures):
    small, _, y = (part[:24] for part in pictures)
    x = np.stack([small, 255 - small, small // 2], axis=-1).repeat(9, axis=1).repeat(11, axis=2)
    exported(fit(x, y, "cnn", "log", epochs=30), x, images=x)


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


@pytest.mark.parametrize(
    ("model", "columns", "message"),
    [
        ("trees", {}, "holds a trees model"),
        ("kernel", {}, "holds a kernel model"),
        (
            "linear",
            {"note": [f"seen {at} times" for at in range(400)]},
            "text columns, such as 'note'",
        ),
        ("linear", {"day": pd.Timestamp("2024-01-01")}, "date columns, such as 'day'"),
        (nn.Linear(2, 4), {}, "a module of your own"),
    ],
)
def test_other_models_are_refused(command, table, model, columns, message):
    frame = table[0][["d", "e"]].assign(**columns)
    fit(frame[::10], table[1][::10], model).save("model")
    assert message in command("export model --onnx model.onnx", status=2).err
    assert not Path("model.onnx").exists()


def test_a_missing_extra_is_named_and_the_model_is_not_overwritten(command, monkeypatch, table):
    fit(*table, "linear").save("model")
    assert "would overwrite" in command("export model --onnx model", status=2).err
    for stand_in in (None, ModuleType("onnx")):  # The second is what a folder `onnx` imports as.
        monkeypatch.setitem(sys.modules, "onnx", stand_in)
        assert 'pip install ".[onnx]"' in command("export model --onnx model.onnx", status=2).err


@pytest.mark.parametrize(
    ("model", "unwanted"),
    [("linear", {"torch", "sklearn", "scipy.special", "lightgbm"}), ("trees", {"torch"})],
)
def test_predict_leaves_slow_imports_out(command, table, model, unwanted):
    fit(table[0][::10], table[1][::10], model).save("model")
    table[0].to_csv("rows.csv", index=False)
    code = "import sys, ruleout._cli as cli; assert not cli.main(sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", code, "predict", "model", "rows.csv", "--out", "out.csv"]
    imported = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()
    assert "pyarrow" in imported
    assert not unwanted & {*imported}
