"""An ID is text, and matches exactly unless a whole column was rewritten."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleout
from ruleout.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
PADDED = ["007", "012", "100", "250"]


def joined(item_ids, log_ids):
    """For each item, the number of the log's line that labels it, or None; and the warnings."""
    items = pd.DataFrame({"key": item_ids, "size": np.arange(len(item_ids)) / 2})
    log = pd.DataFrame({"key": log_ids, "line": range(len(log_ids))})
    data = ruleout.read(items, labels=log, id="key", is_="line", classes=range(len(log) + 1))
    lines = [int(row.argmin()) if row.any() else None for row in data.y.mask]
    return lines, " ".join(data.warnings)


@pytest.mark.parametrize(
    ("item_ids", "log_ids", "ignored"),
    [
        (PADDED, ["7", "12", "100", "250"], "leading zeros"),
        (["7", "12", "100", "250"], PADDED, "leading zeros"),
        (PADDED, ["7.0", "12.0", "100.0", "250.0"], "a final .0 or leading zeros"),
        (["aB", "cd", "Ef", "9"], ["AB", "CD", "EF", "9"], "case"),
        (["ab", "cd", "ef", "gh"], ["Ab", "Cd", "Ef", "Gh"], "case"),
        ([*"éüxy"], [unicodedata.normalize("NFD", one) for one in "éüxy"], "Unicode form"),
    ],
)
def test_a_whole_column_that_was_rewritten_still_matches(item_ids, log_ids, ignored):
    lines, warnings = joined(item_ids, log_ids)
    assert lines == [0, 1, 2, 3]
    assert f"without regard to {ignored}," in warnings


@pytest.mark.parametrize(
    ("item_ids", "log_ids", "lines"),
    [
        (["aB", "cD", "eF"], ["aB", "Cd", "Ef"], [0, None, None]),
        (["1", "2", "3"], ["1", "02", "003"], [0, None, None]),
        (["ab", "Ab", "Cd"], ["ab", "cd"], [0, None, None]),
        (["7", "07", "08"], ["7", "8"], [0, None, None]),
        (["pq", "Ab", "Cd"], ["pq", "ab", "xy", "zz", "uv"], [0, None, None]),
    ],
    ids=["some cases", "some zeros", "merges cases", "merges zeros", "by chance"],
)
def test_other_ids_match_only_exactly(item_ids, log_ids, lines):
    assert joined(item_ids, log_ids)[0] == lines


@given(st.lists(st.text("07.aA", min_size=1, max_size=3), min_size=1, unique=True), st.randoms())
def test_ids_that_are_all_there_match_themselves(ids, random):
    log_ids = random.sample(ids, random.randint(1, len(ids)))
    assert joined(ids, log_ids)[0] == [log_ids.index(i) if i in log_ids else None for i in ids]


def test_alike_ids_and_words_for_a_gap_merge_no_rows(understand):
    keys = ["7", "7.0", "07", "NA", "NA", "null", "null", "", "", "nA", "nA"]
    assert understand({"key": keys, "not": [*"abababababb"]}, not_="not", id="key").rows.size == 10
    assert joined(["NA", "x"], ["NA", "x"])[0] == [None, 1]


@pytest.mark.parametrize(
    "round_off", [lambda n: f"{n:.5E}", lambda n: str(n // 1000 * 1000), float]
)
def test_rounded_ids_are_refused(round_off):
    ids = np.random.default_rng(0).integers(10**17, 10**18, 8).tolist()
    assert joined(ids, ids)[0] == list(range(8))
    for sides in ((ids, [*map(round_off, ids)]), ([*map(round_off, ids)], ids)):
        with pytest.raises(InputError, match="has been rounded, as a spreadsheet does"):
            joined(*sides)
