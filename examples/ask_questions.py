"""Improve a model with yes/no answers. The true labels stand in for the person who answers."""

import numpy as np
from sklearn.datasets import load_digits

import ruleout

X, truth = load_digits(return_X_y=True)
left = np.ones((len(X), 10), dtype=bool)  # The classes that each row may still be.
left[:10] = np.eye(10, dtype=bool)[truth[:10]]

for answers in range(0, 200, 50):
    y = ruleout.labels(one_of=left)
    model = ruleout.RuleOutClassifier("linear").fit(X, y)
    print(f"{answers:3} answers: {np.mean(model.predict(X) == truth):.1%}")
    questions = ruleout.choose_questions(model, X, y, n=50)
    for row, suggested in zip(questions["row"], questions["suggested"], strict=True):
        left[row] &= (np.arange(10) == suggested) == (truth[row] == suggested)
