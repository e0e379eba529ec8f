"""Read a table in which rows have a rejection, a shortlist or a true label."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import ruleout

wines = load_wine(as_frame=True)
names, truth = np.array(["barolo", "grignolino", "barbera"]), wines.target.to_numpy()
shift = np.random.default_rng(0).integers(1, 3, len(truth))
right, other = pd.Series(names[truth]), pd.Series(names[(truth + shift) % 3])

table = wines.data[["alcohol", "flavanoids", "color_intensity", "proline"]].copy()
table["wrong"] = other[0::3]
table["maybe"] = (right + "; " + other)[1::3]
table["wine"] = right[2::30]

data = ruleout.read(table, not_="wrong", one_of="maybe", is_="wine")
print(data)
model = ruleout.RuleOutClassifier("linear").fit(data)
best = model.predict(data, labels=data.y)  # Never a class that a row's labels rule out.
print(f"Right on {np.mean(best == right):.1%} of the rows")
