"""Turn a table's columns into what a classifier takes, the same way in `fit` and afterwards."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array
from ruleout._data.images import image_paths
from ruleout._data.nested import flattened
from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.table import Table
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


def feature_frame(
    table: Table, kinds: Mapping[str, str | None], forms: Mapping[str, ColumnFormat]
) -> tuple[pd.DataFrame, dict[str, ColumnFormat]]:
    """The columns that `kinds` names, and how each is written. A kind of None is worked out."""
    known = {
        name: forms.get(name)
        or (ColumnFormat(kind if kind in ("number", "date") else "words") if kind else None)
        for name, kind in kinds.items()
        if kind != "image"
    }
    typed = parse_columns(table, known)
    columns = {
        name: typed[name][0] if name in typed else image_paths(table, name) for name in kinds
    }
    frame = pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in columns.items()})
    return frame, {name: form for name, (_, form) in typed.items()}


def image_array(table: Table) -> str | None:
    """The first column that holds the pixels of images."""
    arrays = (name for name, cells in table.columns.items() if isinstance(cells, np.ndarray))
    return next(arrays, None)


def reading_notes(forms: Mapping[str, ColumnFormat], array: str | None) -> dict[str, Any]:
    """What a model must remember to read later files as it read the first."""
    written = {name: asdict(form) for name, form in forms.items() if form.type != "words"}
    return {"forms": written, "array": array}


def expected_columns(model: Any) -> list[str]:
    """The columns that a file for this model is likely to have."""
    names = list(model.feature_kinds_)
    return [] if _are_positions(names) else names


def features_for(model: Any, table: Table) -> pd.DataFrame | Array:
    """A table's rows as a fitted model takes them. Extra columns, and the order, don't matter."""
    return features_of(model.feature_kinds_, model._notes, table)


def features_of(
    kinds: Mapping[str, str], notes: Mapping[str, Any], table: Table
) -> pd.DataFrame | Array:
    """`features_for` a model with these kinds of feature and these notes."""
    table = flattened(table, {table.find(name) for name, kind in kinds.items() if kind != "image"})
    if list(kinds.values()) == ["image"] and (array := image_array(table)):
        return table.columns[table.find(notes.get("array") or array) or array]
    found = _find_features(table, list(kinds))
    table = replace(table, columns={name: table.columns[found[name]] for name in kinds})
    forms = {name: ColumnFormat(**form) for name, form in notes.get("forms", {}).items()}
    return feature_frame(table, kinds, forms)[0]


def _are_positions(names: list[str]) -> bool:
    return names == [str(at) for at in range(len(names))]


def _find_features(table: Table, names: list[str]) -> dict[str, str]:
    """Each feature's column: by name, or by position where the model or the file has no names."""
    found = {name: column for name in names if (column := table.find(name)) is not None}
    if len(found) == len(names):
        return found
    numbered = _are_positions(names)
    if len(table.columns) == len(names) and (numbered or not table.named):
        if not numbered:
            warn(f"{table.file} has no header, so its columns are read as {listed(names)}.")
        elif table.named and table.format != "numpy" and len(names) > 1:
            warn(
                f"{table.file}: the model was fitted on columns without names, so these are taken "
                f"by position: {listed(table.columns)}. Check that it was fitted in this order."
            )
        return dict(zip(names, table.columns, strict=True))
    if numbered:
        raise InputError(
            f"{table.file} has {len(table.columns):,} columns, but the model was fitted on "
            f"{len(names):,} without names. Give it just those, in the same order."
        )
    missing = [name for name in names if name not in found]
    spare = table.columns.keys() - found.values()
    what = f"column {shown(missing[0])}" if len(missing) == 1 else f"columns {listed(missing)}"
    raise InputError(
        f"{table.file} lacks the {what}, which the model needs.{did_you_mean(missing[0], spare)} "
        "Add what is missing; empty cells will do."
    )
