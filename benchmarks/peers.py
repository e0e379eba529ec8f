"""Other libraries' ways to clean votes. Each gives a label for each task that has one, in order."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

from ruleout._features.columns import Columns
from ruleout._features.embedded import TEXT_ENCODER, embedded_blocks


def features(x):
    """Scaled numbers, or the embeddings that ruleout's default has."""
    if "text" not in x:
        return scale(x)
    columns = Columns(np.empty((len(x), 0)), texts=[x["text"].to_numpy(object)])
    return embedded_blocks(columns, [], TEXT_ENCODER)[0](columns)


def out_of_fold(x, labels):
    model = LogisticRegressionCV(Cs=5, cv=3, scoring="neg_log_loss", max_iter=300)
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, features(x), labels, cv=folds, method="predict_proba")


def as_matrix(votes):
    """Tasks × workers, with classes as numbers and NaN for no vote; and the classes."""
    names, codes = np.unique(votes["label"], return_inverse=True)
    return votes.assign(label=codes).pivot_table("label", "task", "worker", "first"), names


def majority(x, votes, seed):
    counts = pd.crosstab(votes["task"], votes["label"])
    return (counts + np.random.default_rng(seed).random(counts.shape) / 2).idxmax(axis=1).to_numpy()


def dawid_skene(x, votes, seed):
    from crowdkit.aggregation import DawidSkene

    return DawidSkene().fit_predict(votes).sort_index().to_numpy()


def snorkel(x, votes, seed):
    from snorkel.labeling.model import LabelModel

    matrix, names = as_matrix(votes)
    matrix, model = matrix.fillna(-1).to_numpy(int), LabelModel(len(names), verbose=False)
    model.fit(matrix, n_epochs=500, seed=seed, progress_bar=False)
    return names[model.predict(matrix, tie_break_policy="random")]


def crowdlab(x, votes, seed):
    from cleanlab.multiannotator import get_label_quality_multiannotator

    matrix, names = as_matrix(votes)
    p = out_of_fold(x.iloc[matrix.index], majority(x, votes, seed))
    found = get_label_quality_multiannotator(matrix.to_numpy(), p, verbose=False)
    return names[found["label_quality"]["consensus_label"].to_numpy(int)]


def label_issues(x, labels):
    """The rows that cleanlab flags, the most doubted first."""
    from cleanlab.filter import find_label_issues

    codes, ranking = np.unique(labels, return_inverse=True)[1], "self_confidence"
    return find_label_issues(
        codes, out_of_fold(x, codes), return_indices_ranked_by=ranking, n_jobs=1
    )


CLEANERS = {
    "majority vote": majority,
    "crowd-kit, Dawid–Skene": dawid_skene,
    "Snorkel": snorkel,
    "cleanlab, CROWDLAB": crowdlab,
}
