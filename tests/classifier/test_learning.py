"""Each family learns, from each kind of data."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import optimize, sparse, special
from torch import nn

import ruleout
from ruleout import RuleOutClassifier
from ruleout._labels.evidence import Evidence
from ruleout._learners.augmentation import choose_augmentation
from ruleout._learners.likelihood import fit_pool_weights
from ruleout._learners.linear import fit_at
from ruleout._learners.protocol import Problem, make_folds


def accuracy(model, x, truth):
    return np.mean(model.predict(x) == truth)


@pytest.mark.parametrize(
    ("model", "least"),
    [("linear", 0.85), ("kernel", 0.85), ("mlp", 0.85), ("trees", 0.85), ("auto", 0.9)],
)
def test_a_table_of_every_kind_of_column(table, model, least):
    frame, truth, y = table
    epochs = 100 if model == "mlp" else None
    fitted = RuleOutClassifier(model, encoder="none", epochs=epochs).fit(frame[:240], y[:240])
    assert accuracy(fitted, frame[240:], truth[240:]) > least
    assert list(fitted.feature_kinds_.values())[3:] == ["number", "category", "date", "text"]
    np.testing.assert_allclose(fitted.predict_proba(frame).sum(axis=1), 1)


def test_the_mlp_learns_from_numbers_among_categories_and_dates(table):
    frame, truth, y = table
    frame = frame.drop(columns="note")
    fitted = RuleOutClassifier("mlp", epochs=30).fit(frame[:240], y[:240])
    assert accuracy(fitted, frame[240:], truth[240:]) > 0.9


def test_auto_finds_what_a_linear_model_cannot():
    x = np.random.default_rng(0).uniform(-1, 1, size=(900, 2))
    truth = (x[:, 0] * x[:, 1] > 0).astype(int) + (np.abs(x).min(axis=1) > 0.5) * 2
    fitted = RuleOutClassifier(epochs=20).fit(x[:600], ruleout.simulate(truth[:600], 2))
    assert accuracy(fitted, x[600:], truth[600:]) > 0.85
    assert "cross-fitted likelihood" in fitted.summary_[0]
    assert not fitted.summary_[0].startswith("Model: linear")


@pytest.mark.parametrize("loss", [name for name in ruleout.losses.names() if name != "pocr"])
def test_every_loss_for_tables_trains_a_classifier(blobs, loss):
    x, truth, y = blobs
    epochs = None if loss == "likelihood" else 10
    assert accuracy(RuleOutClassifier("linear", loss, epochs=epochs).fit(x, y), x, truth) > 0.85


def test_the_decompositions_differ(blobs):
    x, truth, _ = blobs
    y = ruleout.simulate(truth, "random")
    before, after = (
        RuleOutClassifier("mlp", "pc", decompose=how, epochs=3).fit(x, y)
        for how in ("before", "after")
    )
    assert min(accuracy(before, x, truth), accuracy(after, x, truth)) > 0.9
    assert not np.allclose(before.predict_proba(x), after.predict_proba(x))


def test_a_loss_of_ones_own(blobs):
    x, truth, y = blobs
    fitted = RuleOutClassifier("linear", lambda z, mask: z.softmax(1)[mask].mean(), epochs=10)
    assert accuracy(fitted.fit(x, y), x, truth) > 0.9


def test_a_module_of_ones_own_is_copied(blobs):
    x, truth, y = blobs
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3))
    before = module[0].weight.clone()
    assert accuracy(RuleOutClassifier(module, epochs=20).fit(x, y), x, truth) > 0.9
    assert torch.equal(module[0].weight, before)


@pytest.mark.parametrize(("model", "epochs"), [("cnn", 8), ("resnet32", 5), ("densenet22", 10)])
def test_images(pictures, model, epochs):
    images, truth, _ = pictures
    fitted = RuleOutClassifier(model, epochs=epochs).fit(images, ruleout.simulate(truth, 2))
    assert accuracy(fitted, images, truth) > 0.8


def test_image_files_are_turned_upright(pictures, tmp_path):
    images, truth, y = pictures
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn a quarter clockwise to view.
    for row, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{row}.png")
        Image.fromarray(np.rot90(image)).save(tmp_path / f"turned{row}.png", exif=exif)
    paths, turned = ([tmp_path / f"{kind}{n}.png" for n in range(240)] for kind in ("", "turned"))
    fitted = RuleOutClassifier("linear").fit(paths, y)
    assert accuracy(fitted, paths, truth) > 0.9
    np.testing.assert_array_equal(fitted.predict_proba(turned), fitted.predict_proba(paths))


@pytest.mark.parametrize(
    ("by", "shift", "flip"), [("side", 1, False), ("height", 1, True), ("parity", 0, False)]
)
def test_augmentation_leaves_out_moves_that_change_the_class(by, shift, flip):
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 2
    images = rng.normal(size=(600, 1, 16, 16)).astype(np.float32) * 0.1
    for image, k in zip(images, truth, strict=True):
        half = slice(8 * k, 8 * k + 8)
        image[0][{"side": np.s_[:, half], "height": np.s_[half], "parity": np.s_[:, k::2]}[by]] += 1
    found = choose_augmentation(Problem(Evidence(ruleout.simulate(truth))), images)
    assert (found.shift, found.flip) == (shift, flip)


def test_texts(texts):
    rows, truth, y = texts
    fitted = RuleOutClassifier(encoder="none").fit(rows[:200], y[:200])
    assert accuracy(fitted, rows[200:], truth[200:]) > 0.95
    assert fitted.predict(["Why does the LOGIN crash?", ""])[0] == "app"


def test_a_wide_sparse_matrix(blobs):
    x, truth, y = blobs
    wide = sparse.hstack([x, sparse.random(300, 5000, 0.001, random_state=0)]).tocsr()
    assert accuracy(RuleOutClassifier().fit(wide, y), wide, truth) > 0.9


def test_a_class_that_no_label_names():
    truth = np.arange(300) % 3
    x = np.eye(3)[truth]
    y = ruleout.labels(
        np.where(truth == 0, 1, np.where(truth == 1, 0, np.arange(300) % 2)), classes=[0, 1, 2]
    )
    fitted = RuleOutClassifier("linear", selection="uniform").fit(x, y)
    assert fitted.predict(np.eye(3))[2] == 2


def test_thousands_of_classes_train_in_batches(monkeypatch):
    monkeypatch.setattr("ruleout._learners.registry.MOST_CELLS", 1000)
    monkeypatch.setattr("ruleout._learners.objectives.MOST_CELLS", 1000)
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 40
    x = rng.normal(size=(40, 16))[truth] + 0.1 * rng.normal(size=(3000, 16))
    lists = np.column_stack([truth, rng.integers(2000, size=(3000, 2))]).tolist()
    fitted = RuleOutClassifier(epochs=3).fit(x, ruleout.labels(one_of=lists, classes=range(2000)))
    assert accuracy(fitted, x, truth) > 0.95


def test_the_linear_learner_finds_the_optimum_that_scipy_finds(blobs):
    x, _, y = blobs
    unit = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum())
    left = ~np.asarray(y) + 1e-3 * 2 / 3

    def likelihoods(flat):
        return special.softmax(unit @ flat[:12].reshape(4, 3) + flat[12:], axis=1)

    def loss(flat):
        penalty = 0.1 * flat[:12] @ flat[:12] + 0.5 * flat[12:] @ flat[12:]
        penalty -= 2 * 5 * np.log(likelihoods(flat).sum(axis=0)).sum()  # 5 pseudo-labels a class.
        return -np.log((likelihoods(flat) * left).sum(axis=1)).sum() + penalty / 2

    expected = likelihoods(optimize.minimize(loss, np.zeros(15)).x)
    for rows in (x, sparse.csr_array(x)):
        found = fit_at(Problem(Evidence(y)), rows)(x, "cpu")
        np.testing.assert_allclose(special.softmax(found, axis=1), expected, atol=0.01)


def test_a_metric_on_similarities_gives_the_nystroem_model():
    x = np.random.default_rng(0).normal(size=(400, 2))
    problem = Problem(Evidence(ruleout.labels(is_=(np.hypot(*x.T) * 1.5).clip(0, 2).astype(int))))
    near = np.exp(-np.square(x[:, None] - x[:120]).sum(axis=2))
    metric = near[:120] + 0.01 * np.eye(120)
    features = near @ np.linalg.inv(np.linalg.cholesky(metric)).T
    by_metric, by_features = fit_at(problem, near, 2, metric), fit_at(problem, features, 2)
    np.testing.assert_allclose(
        special.softmax(by_metric(near, "cpu"), axis=1),
        special.softmax(by_features(features, "cpu"), axis=1),
        atol=0.02,
    )


def test_the_axes_that_are_skipped_have_no_say():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 150)) * 0.9 ** np.arange(150)
    problem = Problem(Evidence(ruleout.labels(is_=x[:, :3].argmax(axis=1))))
    # A sparse matrix keeps every column.
    some, every = (fit_at(problem, rows) for rows in (x, sparse.csr_array(x)))
    assert np.abs(some.weights[0][100:]).max() < np.abs(every.weights[0][100:]).max() / 2
    p, expected = (special.softmax(model(x, "cpu"), axis=1) for model in (some, every))
    np.testing.assert_allclose(p, expected, atol=0.03)


def test_pooling_recovers_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    good, fair, useless = rng.normal(size=(3, 4, 20_000))
    truth = (2 * good + 0.5 * fair + rng.gumbel(size=good.shape)).argmax(axis=0)
    weights = fit_pool_weights([good, fair, useless], np.eye(4)[truth].T, np.ones(20_000))
    np.testing.assert_allclose(weights, [2, 0.5, 0], atol=0.06)


@pytest.mark.parametrize("single", [False, True])
def test_a_group_lies_in_one_fold(blobs, single):
    groups = np.random.default_rng(0).integers(40, size=300)
    folds = make_folds(blobs[2].shape, groups, 0, single)
    assert len(folds) == (1 if single else 5)
    assert len(make_folds((1000, 3), None, 0, single)) == (1 if single else 3)
    for fold in folds:
        assert not set(groups[fold]) & set(np.delete(groups, fold))


def test_held_out_rows_have_no_say_in_the_model_that_they_judge(table):
    frame, truth, y = table
    groups = np.arange(300) // 4
    first = RuleOutClassifier("linear", encoder="none", holdout=0.2).fit(frame, y, groups)
    held, proba = first.held_out_
    assert len(held) == first.estimate_.rows == 60
    assert not set(groups[held]) & set(np.delete(groups, held))
    assert (
        first.estimate_.low
        <= np.mean(first.classes_[proba.argmax(1)] == truth[held])
        <= first.estimate_.high
    )

    mask = pd.DataFrame(np.asarray(y), columns=y.classes)
    mask.iloc[held] = np.roll(mask.iloc[held], 1, axis=1)
    second = RuleOutClassifier("linear", encoder="none", holdout=0.2).fit(frame, mask, groups)
    np.testing.assert_array_equal(second.held_out_[1], proba)
    assert second.estimate_ != first.estimate_
    assert not np.allclose(second.predict_proba(frame), first.predict_proba(frame))


def test_a_time_limit_drops_what_would_not_fit(blobs):
    x, _, y = blobs
    fitted = RuleOutClassifier(time_limit=1e-3).fit(x, y)
    assert fitted.summary_ == [
        "The time limit left no room for: kernel, trees, MLP.",
        "Model: linear, trained with the loss likelihood.",
    ]


def test_pixels_on_another_scale_get_a_warning(draw_pictures):
    x, _, y = draw_pictures(90)
    for fitted, given in ((x, x / 255), (x / 255, x)):
        model = RuleOutClassifier("linear").fit(fitted, y)
        with pytest.warns(UserWarning, match="same scale"):
            model.predict(given)
