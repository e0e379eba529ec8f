"""Which columns matter, and the words that speak for each class."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import ruleout
from ruleout._features.words import Tfidf
from ruleout._learners.predictors import ensemble_logits
from ruleout.errors import RuleOutWarning

NAMES = np.array(["card", "loan", "app"])
TOPICS = {"card": ["pin", "chip"], "loan": ["rate", "कर्ज़"], "app": ["login", "crash"]}


def fit(X, y, model="linear", **options):
    return ruleout.RuleOutClassifier(model, encoder="none", **options).fit(X, y)


def planted(n, seed):
    """A column of each kind that tells of the class, after one of its kind that doesn't."""
    rng = np.random.default_rng(seed)
    truth, filler = rng.integers(3, size=n), [f"word{at}" for at in range(30)]

    def hint(share):
        return np.where(rng.random(n) < share, truth, rng.integers(3, size=n))

    columns = {}
    for prefix, share in (("noise ", 0), ("", 0.7)):
        days = 300 * hint(share) + rng.integers(300, size=n)
        columns[f"{prefix}date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
        columns[f"{prefix}number"] = hint(share) + rng.normal(0, 0.1, n)
        columns[f"{prefix}level"] = np.array(["a", "b", "c"])[hint(share)]
        columns[f"{prefix}text"] = [
            " ".join([*rng.choice(filler, 3), rng.choice(TOPICS[name]).upper() if share else ""])
            for name in NAMES[hint(share)]
        ]
    return pd.DataFrame(columns), NAMES[truth]


@pytest.fixture(scope="module")
def model():
    X, truth = planted(500, 0)
    return fit(X, ruleout.labels(is_=truth))


def test_planted_columns_and_words_are_found_from_ruled_out_labels(model, monkeypatch, tmp_path):
    X, truth = planted(1500, 1)
    found = ruleout.evaluate(model, X, ruleout.simulate(truth))
    read, call = [], Tfidf.__call__
    monkeypatch.setattr(Tfidf, "__call__", lambda *given: read.append(1) or call(*given))
    table = found.importances
    assert len(read) == 4  # Words and characters of two columns, once each.
    assert {*table.index[:4]} == {"date", "number", "level", "text"}
    assert table["low"].iloc[:4].min() > table["high"].iloc[4:].max()
    assert table["value"].iloc[4:].abs().max() < 0.01
    words = found.keywords
    assert words.groupby("class")["word"].agg(set).to_dict() == {
        name: {*topic} for name, topic in TOPICS.items()
    }
    assert {*words["column"]} == {"text"}
    holds = X["text"].str.contains("PIN")
    pin = words.set_index("word").loc["pin"]
    assert (pin["rows"], pin["share"]) == (holds.sum(), np.mean(model.predict(X[holds]) == "card"))
    found.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{table['value'].iloc[0]:.3f}" in page
    assert "<bdi>कर्ज़</bdi>" in page
    assert "No word stands out" in page


def test_the_figure_is_the_rise_of_the_loss_over_all_pairs_of_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    truth = (X @ [1, 0.5] + rng.normal(size=500) > 0).astype(int)
    model = fit(X[:200], ruleout.labels(is_=truth[:200]))
    X, truth = X[200:], truth[200:]
    table = ruleout.evaluate(model, X, ruleout.labels(is_=truth)).importances

    def losses(rows, classes):
        p = model.predict_proba(rows)[np.arange(len(rows)), classes]
        return -np.log(p).reshape(300, -1).mean(axis=1)

    for at in (0, 1):
        pairs = X.repeat(300, axis=0)
        pairs[:, at] = np.tile(X[:, at], 300)
        rises = losses(pairs, truth.repeat(300)) - losses(X, truth)
        value, low, high = table.loc[str(at)]
        assert value == pytest.approx(rises.mean(), rel=0.15)  # Five shuffles stand for all.
        assert low < rises.mean() < high
        assert 0.9 < (high - low) / (2 * 1.96 * rises.std() / 300**0.5) < 1.5


def test_training_rows_have_no_say(model):
    (old, said), (new, truth) = planted(500, 0), planted(100, 2)
    alone = ruleout.evaluate(model, new, ruleout.labels(is_=truth))
    with pytest.warns(RuleOutWarning, match="was trained on"):
        mixed = ruleout.evaluate(model, pd.concat([old, new]), ruleout.labels(is_=[*said, *truth]))
    pd.testing.assert_frame_equal(mixed.importances, alone.importances)
    pd.testing.assert_frame_equal(mixed.keywords, alone.keywords)
    with pytest.warns(RuleOutWarning, match="was trained on"):
        seen = ruleout.evaluate(model, old, ruleout.labels(is_=said))
    with pytest.warns(RuleOutWarning, match="copies of its training rows"):
        assert seen.importances.empty
    assert "To find words" in seen._page()


def test_a_class_that_the_model_lacks_moves_no_figure(model):
    X, truth = planted(300, 3)
    truth[:30] = "aaa"
    table = ruleout.evaluate(model, X, ruleout.labels(is_=truth)).importances
    assert {*table.index[:4]} == {"date", "number", "level", "text"}
    assert table["low"].iloc[:4].min() > 0


def test_a_wide_table_is_searched_in_groups():
    rng = np.random.default_rng(0)
    truth, X = rng.integers(2, size=400), rng.normal(size=(400, 300))
    X[:, [7, 150, 299]] += 2.5 * truth[:, None]
    model = fit(X[:300], ruleout.labels(is_=truth[:300]))
    found = ruleout.evaluate(model, X[300:], ruleout.labels(is_=truth[300:]))
    assert {*found.importances.index[:3]} == {"7", "150", "299"}
    assert len(found.importances) < 150
    assert "The 300 columns were shuffled in groups" in found._page()


def test_a_fit_ranks_columns_by_the_model_that_never_saw_the_rows_set_aside(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)), columns=["a", "b", "signal", "c"])
    y = ruleout.labels(is_=(X["signal"] + rng.normal(0, 0.5, 300) > 0).astype(int))
    model = fit(X, y, "trees", holdout=0.3, time_limit=600)  # A time limit leaves the plan out.
    assert "refitted on all rows" in model.summary_[-1]
    model.to_html(tmp_path / "report.html", X, y)
    why = (tmp_path / "report.html").read_text(encoding="utf-8").split('id="why"')[1]
    held, p = model.held_out_
    assert f"on {len(held)} rows that the model wasn" in why
    assert why.split('scope="row">')[1].startswith("signal")
    judged = softmax(ensemble_logits(model.judged_members_, model.read_rows(X).take(held)), axis=1)
    np.testing.assert_allclose(judged, p, atol=1e-6)
    assert np.abs(model.predict_proba(X.iloc[held]) - p).max() > 0.01


def test_contractions_stay_whole_and_names_wrap_between_their_words():
    texts = ["I didn't pay it", "we didn’t pay it", "I did pay 'it'", "we did pay it"] * 20
    y = ruleout.labels(is_=["not_<b>paid", "not_<b>paid", "paid", "paid"] * 20)
    model = fit(pd.DataFrame({"note": [f"{text} {at}" for at, text in enumerate(texts)]}), y)
    found = ruleout.evaluate(model, pd.DataFrame({"note": texts}), y)
    assert found.keywords["word"].tolist() == ["didn't", "did"]
    assert "not_<wbr>&lt;b&gt;paid" in found._page()
    assert "<b>" not in found._page()
