import numpy as np
import pandas as pd
import pytest

import ruleout as package

# One kind of row, 3 in 4 of them oaks. Ferns weigh 9, so they have 3/4 of the weight.
KINDS = np.tile(["oak", "oak", "oak", "fern"], 50)
ROWS = pd.DataFrame({"size": np.arange(200) // 4 % 2, "kind": KINDS})
ROWS["w"] = np.where(KINDS == "fern", 9.0, 1.0)
FIT = ("fit", "rows.csv", "--is", "kind", "--weight", "w", "--model", "linear", "-o", "m.ruleout")


def test_a_weight_counts_and_is_no_feature(ruleout):
    ROWS.assign(w=ROWS["w"] / 2).to_csv("rows.csv", index=False, sep=";", decimal=",")
    result = ruleout(*FIT, "--keep", "w", "--holdout", 0, "--json").json
    assert result["left_out"] == {"w": "named by --weight"}
    p = package.load("m.ruleout").predict_proba(ROWS[["size"]])
    np.testing.assert_allclose(p[:, 0], 0.75, atol=0.05)
    plain = package.RuleOutClassifier("linear")
    plain.fit(ROWS[["size"]], package.labels(is_=KINDS), sample_weight=ROWS["w"])
    np.testing.assert_allclose(p, plain.predict_proba(ROWS[["size"]]), atol=1e-5)


def test_an_item_takes_its_first_weight_and_an_unlabelled_row_needs_none():
    rows = {"id": [*"aabcd"], "kind": ["x", "x", "y", None, "y"], "w": [None, 2, 3, None, 0]}
    data = package.read(pd.DataFrame(rows), is_="kind", id="id", weight="w")
    assert data.weights.tolist() == [2, 3, 0, 0]
    with pytest.raises(package.errors.InputError, match="partial_fit takes no weights"):
        package.RuleOutClassifier().partial_fit(data)


@pytest.mark.parametrize("cell", ["-1", "", "heavy", "inf"])
def test_a_bad_weight_is_refused_by_its_row(ruleout, cell):
    ROWS.assign(w=ROWS["w"].astype(str).mask(ROWS.index == 5, cell)).to_csv("rows.csv", index=False)
    assert "row 7, column 'w'" in ruleout(*FIT, status=2).err
    assert "row 7, column 'w'" in ruleout("check", *FIT[1:6], status=2).err


def test_weights_that_are_all_zero_are_refused_by_their_column(ruleout):
    ROWS.assign(w=0).to_csv("rows.csv", index=False)
    said = ruleout(*FIT, status=2).err
    assert "column 'w'" in said
    assert "not all 0" in said
