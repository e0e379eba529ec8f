"""Learn from a router's log, decide on next month's whether to switch, and train on both."""

import numpy as np
from sklearn.datasets import load_digits

import ruleout

X, truth = load_digits(return_X_y=True)
old = ruleout.RuleOutClassifier("linear").fit(X[:40], ruleout.labels(is_=truth[:40]))
suggested = old.predict(X)
named = (suggested != truth) & (np.random.default_rng(0).random(len(X)) < 0.25)
log = ruleout.labels(
    suggested=suggested, answer=suggested == truth, is_=np.where(named, truth, None)
)

first, second = slice(40, None, 2), slice(41, None, 2)
new = ruleout.RuleOutClassifier("linear").fit(X[first], log[first])
evaluation = ruleout.evaluate(new, X[second], log[second])
print(evaluation.estimate, evaluation.difference, sep="\n")
print(f"It is really right on {np.mean(new.predict(X[second]) == truth[second]):.1%}.")

if evaluation.difference.low > 0:
    new.fit(X[40:], log[40:]).save("router.ruleout")
    print(ruleout.load("router.ruleout").predict(X[:5]))
