import numpy as np
import pandas as pd
import pytest
from scipy import sparse, spatial

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.familiarity import join_parts
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings("error::ruleout.errors.RuleOutWarning")


def clouds(n, seed, shift=0):
    return 5 * np.eye(8)[np.arange(n) % 3 + shift] + np.random.default_rng(seed).normal(size=(n, 8))


def fitted(x, family="linear", **options):
    y = ruleout.labels(is_=np.arange(np.shape(x)[0]) % 3)
    return RuleOutClassifier(family, encoder="none", **options).fit(x, y)


@pytest.fixture(scope="module")
def model():
    return fitted(clouds(900, 0))


def test_known_rows_spread_evenly_and_strangers_lie_low(model, tmp_path):
    known = model.familiarity(clouds(2000, 1))
    shares = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(known, shares), shares, atol=0.07)
    assert np.mean(model.familiarity(clouds(300, 2, shift=3)) < 0.1) > 0.95
    assert model.familiarity([[1e9] * 8]).tolist() == [0]
    model.save(tmp_path / "m")
    assert ruleout.load(tmp_path / "m").familiarity(clouds(2000, 1))[7] == known[7]
    assert model.familiarity(clouds(2000, 1)[7:8]).tolist() == [known[7]]


def test_predict_warns_of_many_strangers_but_not_of_small_files_of_known_rows(model):
    for seed in range(100):
        model.predict(clouds(5 + seed % 20, seed + 1))
    mixed = np.vstack([clouds(60, 1), clouds(40, 2, shift=3)])
    for method in (model.predict, model.predict_sets):
        with pytest.warns(
            RuleOutWarning, match=r"About (3[5-9]|4[0-5])% of the rows look unfamiliar"
        ):
            method(mixed)


BASE = clouds(60, 0)
JITTER = np.random.default_rng(1).normal(scale=0.01, size=(600, 8))


@pytest.mark.parametrize(
    "x",
    [
        BASE[:27],
        np.tile(BASE, (10, 1)),
        np.tile(BASE, (10, 1)) + JITTER,
        np.vstack([clouds(300, 0), BASE[0] + JITTER[:75]]),
        np.vstack([BASE[:20], BASE[0] + JITTER]).reshape(-1, 2, 4),
        np.vstack([clouds(300, 0), 30 * np.eye(8)]),
    ],
    ids=["few", "copies", "near copies", "one row often", "mostly one picture", "outliers"],
)
def test_no_centre_is_near_a_training_row(x):
    model = fitted(x)
    known = model.stored_.familiarity
    rows = join_parts(known.parts, model.stored_.schema.read(x))[0] @ known.axes
    x = x.reshape(len(x), -1)
    different = rows[np.unique((spatial.distance.cdist(x, x) < 0.2).argmax(axis=1))]
    between = spatial.KDTree(different).query(different, 2)[0][:, 1]
    distances, nearest = spatial.KDTree(different).query(known.centres)
    assert (distances > 0.3 * between[nearest]).all()


@pytest.mark.parametrize("x", [BASE[:15], np.tile(BASE[:3], (40, 1))])
def test_too_few_different_rows_are_not_kept(x):
    model = fitted(x)
    assert model.stored_.familiarity is None
    with pytest.raises(InputError, match="too few of its training rows differ"):
        model.familiarity(x)


def test_later_dates_are_familiar_and_unseen_levels_are_not():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(clouds(300, 0)[:, :2], columns=["a", "b"])
    frame.insert(1, "day", pd.date_range("2024-01-01", periods=300))
    frame["soil"] = rng.choice(["clay", "peat"], 300)
    model = fitted(frame, "trees")
    usual = model.familiarity(frame)
    later = frame.assign(day=frame["day"] + pd.Timedelta(days=2000))
    np.testing.assert_array_equal(model.familiarity(later), usual)
    assert np.mean(model.familiarity(frame.assign(soil="sand")) < 0.1) > 0.9


def test_grades_keep_their_scale():
    """A column that hardly varies mustn't count for as much as those that span the grades."""
    rng = np.random.default_rng(0)
    grades = 12 * np.eye(3)[np.arange(300) % 3] + rng.integers(20, size=(300, 3))
    x = np.c_[grades, rng.random((300, 2)) < 0.03]
    model, flagged = fitted(x), np.c_[grades, np.ones((300, 2))]
    assert np.median(model.familiarity(flagged)) > 0.35


def test_texts(texts):
    model = fitted(texts[0][:240])
    assert np.median(model.familiarity(texts[0][240:])) > 0.3
    assert model.familiarity(["my parcel is in Spain today", "", "我的卡"]).max() < 0.1


def test_a_table_and_a_text_hide_nothing_in_each_other(tmp_path):
    rng, n = np.random.default_rng(0), 900
    frame = pd.DataFrame({"amount": rng.lognormal(3, 1, n), "age": rng.integers(18, 80, n)})
    frame["channel"] = rng.choice(["web", "app", "phone"], n)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghij"), (90, 5))]
    topics = np.reshape(words, (3, 30))
    frame["text"] = [" ".join(rng.choice(topics[at % 3], 6)) for at in range(n)]
    fitted(frame[:500]).save(tmp_path / "m")
    model, new = ruleout.load(tmp_path / "m"), frame[500:]
    shares = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(model.familiarity(new), shares), shares, atol=0.1)
    model.predict(new)
    for changed in ({"amount": 1000 * new["amount"]}, {"text": "my parcel is in Spain today"}):
        assert np.mean(model.familiarity(new.assign(**changed)) < 0.1) > 0.9
        with pytest.warns(RuleOutWarning, match="look unfamiliar"):
            model.predict(new.assign(**changed))


def test_pictures_and_sparse_rows(pictures):
    images, cross = pictures[0], np.maximum(pictures[0][:9], 255 * np.eye(8, dtype=np.uint8))
    wide = sparse.csr_array(np.pad(np.vstack([images, cross]).reshape(-1, 64), [(0, 0), (0, 600)]))
    for known, strange in ((images, cross), (wide[:240], wide[240:])):
        model = fitted(known[:180])
        assert np.median(model.familiarity(known[180:])) > 0.3
        assert np.median(model.familiarity(strange)) < 0.1
