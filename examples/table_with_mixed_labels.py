"""Read a table in which rows have a rejection, a shortlist or a true label."""

import numpy as np
from sklearn.datasets import load_wine

import ruleout

wines = load_wine(as_frame=True)
names, truth = np.array(["barolo", "grignolino", "barbera"]), wines.target.to_numpy()
other = names[(truth + np.random.default_rng(0).integers(1, 3, len(truth))) % 3]

table = wines.data[["alcohol", "flavanoids", "color_intensity", "proline"]].copy()
table.loc[0::3, "wrong"] = other[0::3]
table.loc[1::3, "maybe"] = [f"{a}; {b}" for a, b in zip(names[truth], other, strict=True)][1::3]
table.loc[2::30, "wine"] = names[truth][2::30]

data = ruleout.read(table, not_="wrong", one_of="maybe", is_="wine")
print(data)
model = ruleout.RuleOutClassifier("linear").fit(data)
best = model.predict(data, labels=data.y)  # Never a class that a row's labels rule out.
print(f"Right on {np.mean(best == names[truth]):.1%} of the rows")
