"""Fits past memory, and `partial_fit`."""

import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from torch import nn

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.rows import OnDisk
from ruleout._learners.predictors import Layers
from ruleout._learners.trainable import warm_start
from ruleout.errors import InputError

# So little memory that 1,000 rows are the most at once.
SMALL = {"memory": 1e-6, "selection": "uniform"}


class Watched(OnDisk):
    def __init__(self, x):
        self.x, self.most, self.reads = x, 0, np.zeros(len(x), int)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, rows):
        self.most = max(self.most, len(rows))
        self.reads[rows] += 1
        return self.x[rows]


def accuracy(model, x, truth):
    return np.mean(model.predict(x) == truth)


def test_streaming_sees_every_row_few_at_a_time_and_matches_a_fit_in_memory(clouds):
    x, truth, y = clouds
    model = RuleOutClassifier("linear", holdout=0.1, **SMALL).fit(watched := Watched(x), y)
    assert watched.most <= 2000
    held = model.held_out_[0]
    assert watched.reads[held].max() <= 5  # One pass looks for copies.
    assert np.count_nonzero(watched.reads >= 10) == 6000 - 600 - 270  # 270 weigh the members.
    whole = RuleOutClassifier("linear", selection="uniform").fit(x, y)
    assert accuracy(model, x, truth) > accuracy(whole, x, truth) - 0.015
    assert model.estimate_.low < accuracy(model, x, truth) < model.estimate_.high


def test_the_rows_past_the_sample_teach_what_it_cannot():
    """Twenty classes and one label a row: a thousand rows are far too few."""
    truth = np.arange(20_000) % 20
    x = 4 * np.eye(20)[truth] + np.random.default_rng(0).normal(size=(20_000, 20))
    y = ruleout.simulate(truth)
    sampled = RuleOutClassifier("linear", selection="uniform").fit(x[:1000], y[:1000])
    streamed = RuleOutClassifier("linear", **SMALL).fit(x, y)
    assert accuracy(streamed, x, truth) > max(0.8, accuracy(sampled, x, truth) + 0.2)
    # Shortlists are calibrated on the streamed model, which is right that often, not the sample's.
    assert streamed.predict_sets(x[:500], 0.5).sum() == 500
    assert streamed.familiarity(2 * x[:500]).mean() < 0.2 < streamed.familiarity(x[:500]).mean()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "mlp"},
        {"model": "linear", "loss": "nn"},
        {"model": "linear", "loss": "cpe", "decompose": "before"},
        {"model": nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 4)), "learning_rate": 0.03},
    ],
)
def test_networks_stream_over_a_mapped_array(tmp_path, clouds, options):
    x, truth, y = clouds
    np.save(tmp_path / "x.npy", x)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = RuleOutClassifier(epochs=3, **options, **SMALL).fit(x, y)
    assert "3 passes over all the training rows" in model.summary_[-1]
    assert accuracy(model, x, truth) > 0.85


def test_trees_take_a_sample_and_say_so(clouds):
    x, truth = (part[:3000:2] for part in clouds[:2])
    model = RuleOutClassifier("trees", **SMALL).fit(x, ruleout.simulate(truth))
    assert model.summary_[-1].endswith(
        "can't stream, so it took the largest sample that it can: 1,000 rows."
    )
    assert accuracy(model, x, truth) > 0.75


def test_auto_chooses_on_a_sample_and_refits_trees_on_more(monkeypatch):
    """The class is in which sixteenth of a column's range the row lies, which trees find."""
    monkeypatch.setattr("ruleout._fit.streaming._SAMPLE", 400)
    x = np.random.default_rng(0).random((3000, 3))
    truth = (16 * x[:, 0]).astype(int) % 2
    model = RuleOutClassifier(epochs=2, **SMALL).fit(x, ruleout.simulate(truth))
    assert model.summary_[0].startswith("A sample of 400 of the 2,850")
    assert any("trees" in line and "1,000 rows" in line for line in model.summary_)
    assert accuracy(model, x, truth) > 0.9


def test_image_paths_stream_through_a_cnn(tmp_path, pictures):
    images, truth, y = pictures
    paths = [str(tmp_path / f"{at}.png") for at in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    model = RuleOutClassifier("cnn", epochs=2, batch_size=64, **SMALL).fit(paths, y)
    assert "2 passes" in model.summary_[-1]
    assert accuracy(model, paths[:300], truth[:300]) > 0.9


def test_texts_stream():
    rng, truth = np.random.default_rng(3), np.arange(2000) % 3
    texts = [f"about w{3 * rng.integers(9) + k} and x{rng.integers(200)}" for k in truth]
    model = RuleOutClassifier("linear", **SMALL).fit(texts, ruleout.simulate(truth))
    assert "passes" in model.summary_[-1]
    assert accuracy(model, texts, truth) > 0.95


def test_few_labels_among_many_rows_need_no_stream(clouds):
    x, truth, _ = clouds
    y = ruleout.labels(is_=[name if at % 20 == 0 else None for at, name in enumerate(truth)])
    model = RuleOutClassifier("linear", holdout=0.2, **SMALL).fit(watched := Watched(x), y)
    assert np.count_nonzero(watched.reads) < len(x) / 2  # The labelled ones, and samples.
    assert (model.held_out_[0] % 20 == 0).all()
    assert accuracy(model, x, truth) > 0.85


def test_a_bad_row_is_named_by_its_place_in_the_whole(clouds):
    x, _, y = clouds
    model = RuleOutClassifier("linear").fit(x[::20], y[::20])
    bad = np.tile(x, (2, 1))
    bad[9001, 2] = np.inf
    with pytest.raises(InputError, match="Row 9001 of column '2'"):
        model.predict(bad)
    with pytest.raises(InputError, match="Row 3001 of column '2'"):
        RuleOutClassifier("linear", **SMALL).fit(bad[6000:], y)


@pytest.mark.parametrize("widths", [[5, 3], [5, 7, 3], "sparse"])
def test_a_reopened_model_is_the_same_model(widths):
    rng = np.random.default_rng(0)
    x = (3 + rng.normal(size=(80, 5))).astype(np.float32)
    x, widths = (sparse.csr_array(x), [5, 3]) if widths == "sparse" else (x, widths)
    weights = [rng.normal(size=widths[at : at + 2]) for at in range(len(widths) - 1)]
    model = Layers(weights, [rng.normal(size=width) for width in widths[1:]])
    opened = warm_start(model, x, 2, "cpu")
    np.testing.assert_allclose(opened.stack.logits(opened.inputs(x))[1].T, model(x, ""), atol=1e-4)
    np.testing.assert_allclose(opened.predictor(1)(x, ""), model(x, ""), atol=1e-4)


@pytest.mark.parametrize(("model", "first", "step"), [("auto", 1, 100), ("mlp", 30, 500)])
def test_partial_fit_learns_bit_by_bit(clouds, model, first, step):
    order = np.random.default_rng(0).permutation(6000)[:2000]
    x, truth, y = (part[order] for part in clouds)
    x, named = (x - 100) / 10, np.asarray(y).argmax(axis=1)
    learner = RuleOutClassifier(model).partial_fit(x[:first], named[:first], classes=range(4))
    assert accuracy(learner, x, truth) < 0.75
    for start in range(first, 2000, step):
        learner.partial_fit(x[start : start + step], named[start : start + step])
    assert accuracy(learner, x, truth) > 0.85


def test_single_rows_do_not_unsettle_a_model_and_saving_changes_nothing(tmp_path, clouds):
    x, truth, y = clouds
    model = RuleOutClassifier("linear", holdout=0.2).fit(x[::3], y[::3])
    before = accuracy(model, x, truth)
    for row in range(1, 100, 3):  # All of one class.
        model.partial_fit(x[[row]], y[[row]])
    assert accuracy(model, x, truth) > before - 0.02
    assert model.estimate_ is None
    assert model.trained_on(x[:3])[1:].tolist() == [True, False]
    model.save(tmp_path / "model")
    loaded = ruleout.load(tmp_path / "model").partial_fit(x[2::9], y[2::9])
    model.partial_fit(x[2::9], y[2::9])
    np.testing.assert_allclose(loaded.predict_proba(x), model.predict_proba(x), atol=1e-5)


def test_partial_fit_trains_a_cnn(pictures):
    images, truth, y = pictures
    model = RuleOutClassifier(epochs=1, selection="uniform").partial_fit(images[:20], y[:20])
    assert "CNN" in model.summary_[0]
    assert accuracy(model, images, truth) < 0.8
    assert accuracy(model.partial_fit(images[20:], y[20:]), images, truth) > 0.9


def test_what_partial_fit_refuses_leaves_the_model_as_it_was(clouds):
    x, _, y = (part[::30] for part in clouds)
    with pytest.raises(InputError, match="has a trees model"):
        RuleOutClassifier("trees").partial_fit(x, y)
    with pytest.raises(InputError, match="has a kernel model"):
        RuleOutClassifier("kernel").fit(x, y).partial_fit(x, y)
    model = RuleOutClassifier("linear").fit(x, y)
    before = model.predict_proba(x)
    with pytest.raises(InputError, match="names 9, which isn't a class"):
        model.partial_fit(x[:1], [9])
    with pytest.raises(InputError, match="classes differs"):
        model.partial_fit(x[:1], [1], classes=[0, 1])
    model.partial_fit(x[:1], [None])
    np.testing.assert_array_equal(model.predict_proba(x), before)


def test_the_classes_names_stay_a_prior_while_streaming_and_updating(monkeypatch):
    words = ["card", "loan", "app"]

    class Counting:
        kinds, fingerprint, version, checksum, logit_scale = ["text"], "one", "one", "one", None
        prompt = ""

        def try_out(self, kind):
            pass

        def __call__(self, texts, prompt):
            return np.array([[text.count(word) for word in words] for text in texts], np.float32)

    monkeypatch.setattr("ruleout._features.encoders.load_encoder", lambda *_: Counting())
    truth = np.resize(words, 1200)
    texts, y = [f"my {name} number {at}" for at, name in enumerate(truth)], ruleout.simulate(truth)
    model = RuleOutClassifier("mlp", encoder="counting", epochs=1, **SMALL).fit(texts, y)
    for _ in range(2):
        network, prior = model.stored_.members
        assert (prior.name, prior.weight) == ("class names", network.weight)
        assert accuracy(model, texts, truth) == 1
        model.partial_fit(texts[:9], y[:9])


def test_predicting_between_batches_changes_nothing_that_a_network_learns():
    x = np.random.default_rng(0).random((80, 8, 8), dtype=np.float32)
    y, results = ruleout.simulate(np.arange(80) % 3), []
    for predicts in (False, True):
        model = RuleOutClassifier("cnn", epochs=1).partial_fit(x[:40], y[:40])
        if predicts:
            model.predict(x)
        results.append(model.partial_fit(x[40:], y[40:]).predict_proba(x))
    np.testing.assert_array_equal(*results)
