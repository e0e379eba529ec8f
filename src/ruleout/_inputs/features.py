"""Turn a table's columns into what a classifier takes, the same way in `fit` and afterwards."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array
from ruleout._inputs.images import image_paths
from ruleout._inputs.nested import flattened
from ruleout._io.cells import column_key
from ruleout._io.forms import Form, type_columns
from ruleout._io.table import Table
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


def feature_frame(
    table: Table, kinds: Mapping[str, str | None], forms: Mapping[str, Form]
) -> tuple[pd.DataFrame, dict[str, Form]]:
    """The columns that `kinds` names, and how each is written. A kind of None is worked out."""
    known = {
        name: forms.get(name)
        or (Form(kind if kind in ("number", "date") else "words") if kind else None)
        for name, kind in kinds.items()
        if kind != "image"
    }
    typed = type_columns(table, known)
    columns = {
        name: typed[name][0] if name in typed else image_paths(table, name) for name in kinds
    }
    frame = pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in columns.items()})
    return frame, {name: form for name, (_, form) in typed.items()}


def image_array(table: Table) -> str | None:
    """The first column that holds the pixels of images."""
    arrays = (name for name, cells in table.columns.items() if isinstance(cells, np.ndarray))
    return next(arrays, None)


def reading_notes(forms: Mapping[str, Form], array: str | None) -> dict[str, Any]:
    """What a model must remember to read later files as it read the first."""
    written = {name: asdict(form) for name, form in forms.items() if form.type != "words"}
    return {"forms": written, "array": array}


def expected_columns(model: Any) -> list[str]:
    """The columns that a file for this model is likely to have."""
    return [str(name) for name in model.feature_kinds_]


def features_for(model: Any, table: Table) -> pd.DataFrame | Array:
    """A table's rows as a fitted model takes them. Extra columns, and the order, don't matter."""
    kinds = {str(name): kind for name, kind in model.feature_kinds_.items()}
    if any(table.find(name) is None for name in kinds):
        table = flattened(table)
    found = {name: table.find(name) for name in kinds}
    if list(kinds.values()) == ["image"] and (array := image_array(table)):
        return table.columns[table.find(model._notes.get("array") or array) or array]  # type: ignore[return-value]
    by_name = hasattr(model, "feature_names_in_")
    if len(table.columns) == len(kinds) and not (by_name and (table.named or all(found.values()))):
        if by_name:
            warn(f"{table.file} has no header, so its columns are read as {listed(kinds)}.")
        found = dict(zip(kinds, table.columns, strict=True))
    elif not by_name:
        raise InputError(
            f"{table.file} has {len(table.columns):,} columns, but the model was fitted on "
            f"{len(kinds):,} without names. Give it just those, in the same order."
        )
    if missing := [name for name, column in found.items() if column is None]:
        raise _lacking(table, missing, {column_key(name) for name in kinds})
    table = replace(table, columns={name: table.columns[str(found[name])] for name in kinds})
    forms = {name: Form(**form) for name, form in model._notes.get("forms", {}).items()}
    return feature_frame(table, kinds, forms)[0]


def _lacking(table: Table, missing: list[str], needed: set[str]) -> InputError:
    spare = [name for name in table.columns if column_key(name) not in needed]
    what = f"column {shown(missing[0])}" if len(missing) == 1 else f"columns {listed(missing)}"
    return InputError(
        f"{table.file} lacks the {what}, which the model needs.{did_you_mean(missing[0], spare)} "
        "Add what is missing; empty cells will do."
    )
