"""Notice columns that would mislead a model: IDs, and the label in disguise."""

import re

import numpy as np
import pandas as pd
import scipy

from ruleout._arrays import Array, Ints
from ruleout._data.spellings import class_key
from ruleout._io.cells import text_of
from ruleout._labels.labels import MOST_DENSE_CLASSES, Labels
from ruleout._messages import shown

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|uid)$|^id[\W_]|^(?:index|idx|key|row[\W_]?(?:names?|num|number"
    r"|no|id)?|no\.?|nr\.?|#|unnamed: \d+|__index_level_\d+__)$)|[a-z]I[dD]$"
)
_SERIAL_NAME = re.compile(
    r"(?i)^(ticket|invoice|order|serial|case|record|ref|reference)$|[\W_](no|nr|number|ref)\.?$"
)
_LABEL_NAME = re.compile(r"(?i)label|annotat|rater|vote|reject|wrong|^(not|rule|lf)(?![a-z])")
_MOST_ROWS = 5000


def has_id_name(name: str) -> bool:
    """Whether a heading is like `id`, `Bean ID`, `userId` or `rownames`."""
    return _ID_NAME.search(name) is not None


def identifier(name: str, values: Array, kind: str, first: bool) -> str | None:
    """What a column holds, if that only tells rows apart: "row numbers" or "IDs"."""
    named = has_id_name(name)
    if values.dtype.kind == "M" or len(values) < (3 if named else 20):
        return None
    if (
        values.dtype.kind == "f"
        and not (np.floor(values[:50]) == values[:50])[~np.isnan(values[:50])].all()
    ):
        return None
    filled = values[pd.notna(values)]
    if len(filled) < len(values) / 2:
        return None
    distinct = len(pd.unique(filled))
    if distinct < 0.9 * len(filled):
        return None
    if values.dtype.kind != "f":
        return "IDs" if named or kind == "category" else None
    counts_up = distinct == len(filled) == np.ptp(filled) + 1
    if counts_up and (named or first or (np.diff(filled) == 1).all()):
        return "row numbers"
    # A table that was saved with its index has no heading there.
    return "IDs" if named or (first and name == "column_1") else None


def is_serial(name: str, values: Array, y: Labels) -> bool:
    """Whether times, or nearly distinct whole numbers, were handed out class by class."""
    rows = np.flatnonzero(pd.notna(values))
    if values.dtype.kind not in "fM" or len(rows) < 50 or len(y.classes) > MOST_DENSE_CLASSES:
        return False
    numbers = values[rows].astype(np.int64 if values.dtype.kind == "M" else np.float64)
    if (numbers[:50] % 1).any():
        return False
    order = np.argsort(numbers)
    gaps, rows = np.diff(numbers[order]), rows[order]
    ties, dated = (gaps == 0).sum(), values.dtype.kind == "M"
    if (len(gaps) - ties < (5 * len(y.classes) if dated else 0.95 * len(gaps))) or (gaps % 1).any():
        return False
    mask = np.asarray(y[rows[y.sizes[rows] > 0]])
    # Measurements tie about half as often as they differ by the least step. A counter never does.
    counts_up = (gaps == gaps[gaps > 0].min()).sum() > 20 + 10 * ties
    k, rarest = len(y.classes), min(mask.mean(), 1 - mask.mean()) if mask.size else 0
    if (bins := min(int(len(mask) * rarest / 6), 8 * k)) < 2:
        return False
    counts = np.add.reduceat(mask, np.arange(bins) * len(mask) // bins, dtype=float)
    if counts_up or _SERIAL_NAME.search(name):
        expected = mask.mean(axis=0) * len(mask) / bins
        excess = ((counts - expected) ** 2 / (expected * (1 - mask.mean(axis=0)) + 1e-9)).sum()
        return bool(scipy.special.chdtrc((bins - 1) * k, excess) < 1e-4)
    # Else it takes a run of values for each class, with sharp ends, which no measurement has.
    pure = counts.min(axis=1) == 0
    many = len(set(counts[pure].argmin(axis=1))) >= max(3, k - 1)
    return (
        many
        and bins >= 3 * k
        and (~pure).sum() < k * (1 + dated / 2)
        and (counts[pure] == 0).sum() < 1.2 * bins
    )


def gives_label_away(values: Array, y: Labels) -> str | None:
    """How a column tells the class, if it does so better than any honest feature would."""
    labelled = np.flatnonzero(y.sizes > 0)
    rows = labelled[pd.notna(values[labelled])]
    where = "where it is filled, " * (len(rows) < 0.95 * len(labelled))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    codes, levels = pd.factorize(values[rows])
    dense, words = len(y.classes) <= MOST_DENSE_CLASSES, values.dtype == object
    if where and dense and len(rows):
        usual = np.asarray(y[labelled[:: len(labelled) // _MOST_ROWS + 1]]).mean(axis=0)
        left = np.flatnonzero(~np.asarray(y[rows]).any(axis=0))
        if len(left) == 1 and len(rows) * usual[left[0]] >= 15:
            return f"it is filled only where the class is {shown(y.classes[left[0]])}"
    if not 2 <= len(levels) <= max(4 * len(y.classes), words * len(rows) / 5):
        return None
    as_class, y = _as_classes(levels, y)[codes], y[rows]
    if (as_class >= 0).mean() >= 0.9:
        at = np.flatnonzero(as_class >= 0)
        if found := _names_the_class(as_class[at], y[at], values.dtype.kind == "f"):
            return where + found
    if dense and _settles_the_class(codes, np.asarray(y), 0.5 if words else 0.95):
        return where + "each of its values goes with just one class"
    return None


def holds_labels(name: str, values: Array, y: Labels) -> bool:
    """Whether a column of classes' names is headed like labels, or fills the labels' gaps."""
    if values.dtype != object or len(y.classes) < 3:  # Two may be a mere yes and no.
        return False
    filled = pd.notna(values)
    if not (_LABEL_NAME.search(name) or (filled == (y.sizes > 0)).mean() < 0.1):
        return False
    codes, levels = pd.factorize(values[filled][:_MOST_ROWS])
    if not 3 <= len(levels) <= 4 * len(y.classes):
        return False
    return bool((_as_classes(levels, y)[codes] >= 0).mean() >= 0.9)


def _as_classes(levels: Array, y: Labels) -> Ints:
    position = {class_key(str(name)): at for at, name in enumerate(y.classes)}
    return np.array([position.get(class_key(text_of(level)), -1) for level in levels.tolist()])


def _names_the_class(named: Ints, y: Labels, numeric: bool) -> str | None:
    ruled_out = y.excludes(named).sum()
    by_chance = y.excludes(np.random.default_rng(0).permutation(named)).sum()
    # Among hundreds of columns of small numbers, chance alone would pass a lower bar.
    least = 15 if numeric else 4
    if by_chance >= least and ruled_out <= by_chance / 25:
        return "it names a class that the labels hardly ever rule out"
    if ruled_out == len(y) and len(y) - by_chance >= least:
        return "it names a class that the labels always rule out"
    return None


def _settles_the_class(codes: Ints, mask: Array, least: float) -> bool:
    """Whether the rows with each value leave just one class open, which chance wouldn't.

    A rare value can't show that. So `least` of the rows must, and hardly any may speak against it.
    """
    counts = np.zeros((codes.max() + 1, mask.shape[1]))
    np.add.at(counts, codes, mask)
    sizes, left, n_open = np.bincount(codes), counts.argmin(axis=1), (counts == 0).sum(axis=1)
    common = sizes * mask.mean(axis=0)[left] >= 5
    settled, against = common & (n_open == 1), (n_open == 0) | (common & (n_open > 1))
    shown_by, spoken_against = sizes[settled].sum(), sizes[against].sum()
    fits = shown_by >= least * len(codes) and spoken_against <= 0.05 * len(codes)
    return bool(fits and len(set(left[settled])) > 1)
