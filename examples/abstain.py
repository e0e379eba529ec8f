"""Choose how sure the model must be, and leave the other rows to a person."""

import pandas as pd
from sklearn.datasets import load_digits

import ruleout

X, truth = load_digits(return_X_y=True)
model = ruleout.RuleOutClassifier("linear").fit(X[::2], ruleout.simulate(truth[::2], size=3))

evaluation = ruleout.evaluate(model, X[1::2], ruleout.labels(is_=truth[1::2]))
print(evaluation.thresholds.round(2).to_string(index=False))
unsure = pd.isna(model.predict(X[1::2], min_confidence=0.9))
print(f"At 0.9, a person gets {unsure.sum()} of {len(unsure)} rows")
