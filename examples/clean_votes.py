"""Clean the votes of five simulated labellers, and find the careless one."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import ruleout

X, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
votes = pd.DataFrame()
for name, rate in {"a": 0.05, "b": 0.1, "c": 0.15, "d": 0.2, "e": 0.6}.items():
    slips = (rng.random(len(X)) < rate) * rng.integers(1, 10, len(X))
    votes[name] = np.where(rng.random(len(X)) < 0.3, (truth + slips) % 10, -1)  # −1 abstains.

cleaned = ruleout.clean(X, ruleout.labels(votes=votes), model="linear")
print(cleaned.labellers.round(2).to_string(index=False))
print(f"Cleaned labels right: {np.mean(cleaned.items['label'] == truth):.1%}")
