"""Choose a table's features. Leave out what would mislead a model, and warn of what might."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy

from ruleout._arrays import Array, Ints
from ruleout._data.class_names import class_key
from ruleout._data.features import image_array
from ruleout._data.items import Items, Variation, one_row_each
from ruleout._data.label_columns import ANSWER_WORDS
from ruleout._data.labels import used_columns
from ruleout._data.nested import flattened
from ruleout._data.option_values import has_column, named_by
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._data.vendors import bookkeeping, own_status_columns, vendors_of
from ruleout._features.images import open_image
from ruleout._features.rows import as_rows
from ruleout._features.schema import Schema, infer_kinds
from ruleout._io.cells import as_text, is_tensor, is_text, matches, text_of, to_tensor, trimmed
from ruleout._io.table import Table
from ruleout._labels.labels import MOST_DENSE_CLASSES, Labels
from ruleout._labels.statements import Source
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|uid)$|^id[\W_]|^(?:index|idx|key|row[\W_]?(?:names?|num|number"
    r"|no|id)?|no\.?|nr\.?|#|unnamed: \d+|__index_level_\d+__)$)|[a-z]I[dD]$"
)
_SERIAL_NAME = re.compile(
    r"(?i)^(ticket|invoice|order|serial|case|record|ref|reference)$|[\W_](no|nr|number|ref)\.?$"
)
_LABEL_NAME = re.compile(r"(?i)label|annotat|rater|vote|reject|wrong|^(not|rule|lf)(?![a-z])")
_KEY_NAME = re.compile(r"(?i)gold|truth|true|label|class|target|correct|expert|answer|^y$")
_ANSWER_NAME = re.compile(r"(?i)answer|verdict|decision|correct|accepted|rejected")
_MOST_ROWS = 5000

_ROW_NUMBERS, _IDS, _SERIALS = "row numbers", "IDs", "serial numbers that follow the class"
_PER_LINE, _KEY = "details of the single label", "an answer key"
# Why a column that looks like each of those is left out.
_REASONS = {
    **dict.fromkeys(
        [_ROW_NUMBERS, _IDS],
        "it says nothing of new rows, and can give the class away in a sorted file",
    ),
    _SERIALS: "it would flatter the model, and fail on new rows",
    _PER_LINE: "it varies among the rows of one item. If those are different items, use --group "
    "and not --id",
    _KEY: "it holds the classes' own names, beside votes. To learn from it, name it with --is and "
    "--trusted, or with --votes if it is one more voter",
}


class Features(NamedTuple):
    """The items' cells, the same as a classifier takes them, and why other columns are left out."""

    cells: Table
    X: pd.DataFrame | Array
    schema: Schema
    left_out: dict[str, str]


def choose_features(
    table: Table,
    items: Items,
    places: Ints,
    y: Labels | None,
    labels: LabelOptions,
    columns: ColumnOptions,
    kinds: Mapping[Any, str],
) -> Features:
    """The features of the items, whose labels are `y`. There may be none.

    `places` are the items' rows in the file, of which `table` may be a sample. `kinds` adds to
    those in `columns`.
    """
    used = used_columns(table, labels)
    flat, left_out = _flatten(table, used, labels, columns)
    given = {"image": "image"} if table.format == "pictures" else {}
    for kind in ("text", "category", "image"):
        given |= dict.fromkeys(named_by(flat, getattr(columns, kind), f"--{kind}"), kind)
    given |= {flat.column(str(name), "kinds"): kind for name, kind in kinds.items()}
    kept = {*given, *named_by(flat, columns.keep, "--keep")}
    if taken := [name for name in kept if name in used]:
        raise InputError(f"{shown(taken[0])} holds labels, so it can't be a feature too.")
    kept.discard(flat.find(columns.weight or ""))
    left_out = {name: why for name, why in left_out.items() if name not in kept}
    flat = flat.only(name for name in flat.columns if name not in left_out and name not in used)
    _warn_of_unused_answers(table, labels, flat, kept)

    def leave_out(name: str, what: str) -> None:
        left_out[name] = what
        warn(
            f"{table.file}: column {shown(name)} looks like {what}, and is left out: "
            f"{_REASONS[what]}. --keep makes it a feature."
        )

    cells, variations = one_row_each(flat, items)
    for name in _per_line_columns(variations, items, labels):
        if name not in kept:
            leave_out(name, _PER_LINE)
    cells = cells.only(name for name in cells.columns if name not in left_out)
    if (array := image_array(cells)) is not None:
        others = [name for name in cells.columns if name != array]
        left_out |= dict.fromkeys(others, f"the images in {shown(array)} are used alone")
        X = as_rows(to_tensor(cells.columns[array]))
        return Features(cells, X, replace(Schema.of(X), formats={}, array=array), left_out)

    frame, kinds, formats = infer_kinds(cells, given)
    voted, alone = y is not None and _has_votes(y, labels), len(kinds) == 1
    for position, (name, kind) in enumerate(kinds.items()):
        values = frame[name].to_numpy()
        if pd.isna(values).all():
            left_out[name] = "empty"
        elif name in kept or kind == "image":
            continue
        elif voted and y is not None and _is_answer_key(name, values, y):
            leave_out(name, _KEY)
        elif what := _identifier(name, values, kind, position == 0 and table.named, places):
            if not alone or _ID_NAME.search(name):
                leave_out(name, what)
            elif values.dtype == object:  # With nothing else to learn from, single words are text.
                kinds[name] = "text"
        elif not alone and y is not None and _is_serial(name, values, y):
            leave_out(name, _SERIALS)
        else:
            _warn_of_leak(table.file, name, values, y)
    kinds = {name: kind for name, kind in kinds.items() if name not in left_out}
    for name in [n for n, one in variations.items() if one.differing.size and n in kinds][:3]:
        warn(
            f"{table.at(variations[name].differing[0], name)}: an earlier row with this id has "
            "another value, which is used. If these are different items, use --group, not --id."
        )
    doubtful = [name for name, kind in kinds.items() if kind == "category" and name not in kept]
    if y is not None and doubtful and any(vendor.mixed for vendor in vendors_of(table)):
        warn(
            f"{table.file}: this export doesn't tell answers from data, and {listed(doubtful)} "
            "is taken for data. --drop it if labellers filled it in, and else --keep it."
        )
    formats = {name: format for name, format in formats.items() if name in kinds}
    schema = Schema("table", kinds, True, [len(kinds)], formats)
    return Features(cells, frame[list(kinds)], schema, left_out)


def _flatten(
    table: Table, used: list[str], labels: LabelOptions, columns: ColumnOptions
) -> tuple[Table, dict[str, str]]:
    """Spread nested cells over columns. Also gives those that are bookkeeping, or named as none."""
    # Answers in a file of their own make no log of the data.
    is_own = bookkeeping(table, labels.only(partial(has_column, table)).suggested)
    named = {table.find(name) for name in (*columns.drop, *columns.text, *columns.category)}
    opened = {name.partition(".")[0] for name in columns.keep}
    flat = flattened(table, {*used, *named, *({*filter(is_own, table.columns)} - opened)})
    why = "where the picture lies" if table.format == "pictures" else "the log's bookkeeping"
    left_out = {
        name: why
        for name in flat.columns
        if name not in used and (is_own(name) or _holds_annotations(flat, name))
    }
    left_out |= dict.fromkeys(named_by(flat, columns.drop, "--drop"), "named by --drop")
    for option in ("time", "weight", "group", "id"):
        if (name := getattr(columns, option)) is not None and (column := flat.find(name)):
            left_out[column] = f"named by --{option}"
    return flat, left_out


def _holds_annotations(table: Table, name: str) -> bool:
    """Whether the cells are lists of people's answers, such as those to another question."""
    if is_tensor(cells := table.columns[name]):
        return False
    starts = [cell for cell in as_text(cells[:20]).to_pylist() if cell.startswith("[{")]
    signed = r"""["'](user_id|completed_by)["']:"""
    return any(re.search(signed, cell) and re.search("value|result", cell) for cell in starts)


def _per_line_columns(
    variations: Mapping[str, Variation], items: Items, labels: LabelOptions
) -> list[str]:
    """The columns that vary among an item's lines, by more than the odd slip.

    None does where a few rows share an ID by mishap: where nothing shows that they are one item.
    """
    varying = [n for n, v in variations.items() if len(v.differing) > 0.1 * v.chance * v.repeats]
    steady = [one for name, one in variations.items() if name not in varying]
    by_chance = min(((1 - one.chance) ** one.repeats for one in steady), default=1)
    mostly_repeated = np.mean(np.bincount(items.of_row) > 1) >= 0.5
    return varying if labels.by or mostly_repeated or by_chance < 1e-3 else []


def _has_votes(y: Labels, options: LabelOptions) -> bool:
    several = np.count_nonzero(y.statements.source == Source.TRUE) > y.labelled.sum()
    return bool(several or options.by or options.votes or options.ranked or options.counts)


def _is_answer_key(name: str, values: Array, y: Labels) -> bool:
    """Whether a column holds the classes' names. Numbers, or yes and no, need a telling heading."""
    if _name_classes(values[pd.notna(values)][:_MOST_ROWS], y) is None:
        return False
    names = [str(one).lower() for one in y.classes]
    common = all(one.lstrip("-").isdecimal() or one in ANSWER_WORDS for one in names)
    return not common or bool(_KEY_NAME.search(name))


def _identifier(name: str, values: Array, kind: str, first: bool, places: Ints) -> str | None:
    """What a column holds, if that only tells rows apart: row numbers or IDs."""
    named = _ID_NAME.search(name)
    if values.dtype.kind == "M" or len(values) < (3 if named else 20):
        return None
    if values.dtype.kind == "f" and (values[:50] % 1 > 0).any():
        return None
    filled = values[pd.notna(values)]
    if len(filled) < len(values) / 2 or (distinct := len(pd.unique(filled))) < 0.9 * len(filled):
        return None
    if values.dtype.kind != "f":
        return _IDS if named or kind == "category" else None
    counts_up = distinct == len(filled) == np.ptp(filled) + 1
    in_step = np.ptp(values - places) == 0  # Even across the holes of a sample.
    if in_step or (counts_up and (named or first or (np.diff(filled) == 1).all())):
        return _ROW_NUMBERS
    # A table that was saved with its index has no heading there.
    return _IDS if named or (first and name == "column_1") else None


def _is_serial(name: str, values: Array, y: Labels) -> bool:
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


def _warn_of_leak(file: str, name: str, values: Array, y: Labels | None) -> None:
    column = f"{file}: column {shown(name)}"
    if name.lower() == "id" or (_ID_NAME.search(name) and len(pd.unique(values)) > 20):
        warn(f"{column} looks like IDs, and is a feature: pass it as --id or --group, or --drop.")
    if y is not None and (how := _gives_label_away(values, y)):
        warn(f"{column} gives the label away: {how}. --drop it if new rows lack it, or --keep it.")
    elif y is not None and _holds_labels(name, values, y):
        warn(f"{column} holds the classes' names. Name it with a label option, or with --keep.")


def _gives_label_away(values: Array, y: Labels) -> str | None:
    """How a column tells the class, if it does so better than any honest feature would."""
    labelled = np.flatnonzero(y.sizes > 0)
    rows = labelled[pd.notna(values[labelled])]
    where = "where it is filled, " if len(rows) < 0.95 * len(labelled) else ""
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
    y = y[rows]
    if (named := _name_classes(values[rows], y)) is not None:
        stated, named = y[named >= 0], named[named >= 0]
        ruled_out = stated.excludes(named).sum()
        by_chance = stated.excludes(np.random.default_rng(0).permutation(named)).sum()
        # Among hundreds of columns of small numbers, chance alone would pass a lower bar.
        least = 15 if values.dtype.kind == "f" else 4
        if by_chance >= least and ruled_out <= by_chance / 25:
            return f"{where}it names a class that the labels hardly ever rule out"
        if ruled_out == len(named) >= by_chance + least:
            return f"{where}it names a class that the labels always rule out"
    if dense and _settles_the_class(codes, np.asarray(y), 0.5 if words else 0.95):
        return where + "each of its values goes with just one class"
    return None


def _holds_labels(name: str, values: Array, y: Labels) -> bool:
    """Whether a column of classes' names is headed like labels, or fills the labels' gaps."""
    if values.dtype != object or len(y.classes) < 3:  # Two may be a mere yes and no.
        return False
    filled = pd.notna(values)
    likely = _LABEL_NAME.search(name) or (filled == (y.sizes > 0)).mean() < 0.1
    return bool(likely) and _name_classes(values[filled][:_MOST_ROWS], y) is not None


def _name_classes(values: Array, y: Labels) -> Ints | None:
    """The class that each value names, or −1; None unless nearly all name one."""
    codes, levels = pd.factorize(values)
    if not 2 <= len(levels) <= 4 * len(y.classes):
        return None
    position = {class_key(str(name)): column for column, name in enumerate(y.classes)}
    named = np.array([position.get(class_key(text_of(one)), -1) for one in levels.tolist()])[codes]
    return named if np.mean(named >= 0) >= 0.9 else None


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


def _warn_of_unused_answers(
    table: Table, options: LabelOptions, features: Table, kept: Collection[str]
) -> None:
    """Warn where a log's suggestions seem to be taken for labels, without their answers."""
    if options.answer is not None or len(options.names) != 1 or options.one_of:
        return
    # Where annotators chose from a list, the log's answer only says whether a line stands.
    chosen = table.find(options.names[0])
    from_list = chosen and matches(table.text(chosen), r"^\[").any()
    statuses = table.only([] if from_list else own_status_columns(table))
    for name, cells in (features.columns | statuses.columns).items():
        if name in kept or not (_ANSWER_NAME.search(name) or is_text(cells)):
            continue
        words = set(pc.utf8_lower(trimmed(as_text(cells[:200]))).to_pylist())
        answers = {word for word in words if ANSWER_WORDS.get(word) is not None}
        plainly = _ANSWER_NAME.search(name) or any(word.startswith("reject") for word in answers)
        if answers and plainly and words <= ANSWER_WORDS.keys():
            warn(
                f"{table.file}: column {shown(name)} looks like answers. Read a log of suggestions "
                f"with --suggested {shown(options.names[0])} --answer {shown(name)}, or --keep it."
            )
            return


def picture_paths(X: Any, kinds: Mapping[str, str]) -> list[Array]:
    """The columns of paths to pictures. An array of pixels has none."""
    if not isinstance(X, pd.DataFrame):
        return []
    return [X[name].to_numpy() for name, kind in kinds.items() if kind == "image"]


def are_readable(pictures: list[Array], row: int) -> bool:
    """Whether all of a row's pictures can be decoded."""
    try:
        return all(open_image(paths[row], 1) for paths in pictures)
    except InputError:
        return False
