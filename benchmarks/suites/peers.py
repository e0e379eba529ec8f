"""Other libraries' ways to clean votes.

Each takes the items' features, a table of (task, worker, label) and a seed, and returns a score for
each task and class.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

from suites import data


def majority_vote(x, votes, seed):
    """The shares of the votes, with ties broken at random."""
    shares = pd.crosstab(votes["task"], votes["label"], normalize="index")
    return shares + 1e-6 * np.random.default_rng(seed).random(shares.shape)


def dawid_skene(x, votes, seed):
    from crowdkit.aggregation import DawidSkene

    return DawidSkene().fit_predict_proba(votes)


def mace(x, votes, seed):
    from crowdkit.aggregation import MACE

    scores = MACE(n_restarts=1, random_state=seed).fit_predict_proba(votes)
    return scores.div(scores.sum(axis=1), axis=0)


def glad(x, votes, seed):
    from crowdkit.aggregation import GLAD

    return GLAD(n_iter=10).fit_predict_proba(votes)


def snorkel(x, votes, seed):
    from snorkel.labeling.model import LabelModel

    matrix, classes = vote_matrix(votes)
    codes, model = matrix.fillna(-1).to_numpy(int), LabelModel(len(classes), verbose=False)
    model.fit(codes, n_epochs=500, seed=seed, progress_bar=False)
    labels = model.predict(codes, tie_break_policy="random")
    return pd.DataFrame(np.eye(len(classes))[labels], matrix.index, classes)


def crowdlab(x, votes, seed):
    from cleanlab.multiannotator import get_label_quality_multiannotator

    matrix, classes = vote_matrix(votes)
    proba = predict_out_of_fold(x.iloc[matrix.index], majority_vote(x, votes, seed).idxmax(axis=1))
    quality = get_label_quality_multiannotator(matrix.to_numpy(), proba, verbose=False)
    labels = quality["label_quality"]["consensus_label"].to_numpy(int)
    return pd.DataFrame(np.eye(len(classes))[labels], matrix.index, classes)


def rank_label_issues(x, labels):
    """The rows that cleanlab flags, the most doubted first."""
    from cleanlab.filter import find_label_issues

    codes = np.unique(labels, return_inverse=True)[1]
    proba = predict_out_of_fold(x, codes)
    return find_label_issues(codes, proba, return_indices_ranked_by="self_confidence", n_jobs=1)


def vote_matrix(votes):
    """Tasks × workers, with classes as numbers and NaN for no vote; and the classes."""
    classes, codes = np.unique(votes["label"], return_inverse=True)
    return votes.assign(label=codes).pivot_table("label", "task", "worker", "first"), classes


def predict_out_of_fold(x, labels):
    features = data.vectors(x["text"].tolist()) if "text" in x else scale(x)
    model = LogisticRegressionCV(Cs=5, cv=3, scoring="neg_log_loss", max_iter=300)
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, features, labels, cv=folds, method="predict_proba")
