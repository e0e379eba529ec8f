"""Read a table's columns as those that a model was fitted on."""

import copy
from dataclasses import replace

import pandas as pd

from ruleout._arrays import Array
from ruleout._data.nested import flattened, with_blank_parts
from ruleout._features.schema import Schema, parse_table
from ruleout._io.cells import is_tensor, to_tensor
from ruleout._io.table import Table, frame_table
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


def image_array(table: Table) -> str | None:
    """The first column that holds the pixels of images."""
    return next((name for name, cells in table.columns.items() if is_tensor(cells)), None)


def expected_columns(schema: Schema) -> list[str]:
    """The columns that a file for this model is likely to have."""
    names = list(schema.kinds)
    return [] if _are_positions(names) else names


def parse(table: Table, schema: Schema) -> pd.DataFrame | Array:
    """A table's rows as a model takes them. Extra columns, and the order, don't matter."""
    kinds = schema.kinds
    flat = flattened(table, {table.find(name) for name, kind in kinds.items() if kind != "image"})
    table = with_blank_parts(table, flat, kinds)
    if list(kinds.values()) == ["image"] and (array := image_array(table)):
        return to_tensor(table.columns[table.find(schema.array or array) or array])
    sources = _find_features(table, list(kinds))
    table = replace(table, columns={name: table.columns[sources[name]] for name in kinds})
    return parse_table(table, kinds, schema.formats or {})[0]


def parse_frame(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame | Array:
    """A DataFrame that lacks some of the model's names is read as a file would be."""
    if schema.kinds.keys() <= {*map(str, frame.columns)}:
        return frame
    return parse(frame_table(frame), unshared(schema))


def unshared(schema: Schema) -> Schema:
    """A schema whose formats may learn the stray words of one table, and leave the model alone."""
    return replace(schema, formats=copy.deepcopy(schema.formats))


def _are_positions(names: list[str]) -> bool:
    return names == [str(at) for at in range(len(names))]


def _find_features(table: Table, names: list[str]) -> dict[str, str]:
    """Each feature's column: by name, or by position where the model or the file has no names."""
    sources = {name: column for name in names if (column := table.find(name)) is not None}
    if len(sources) == len(names):
        return sources
    numbered = _are_positions(names)
    if len(table.columns) == len(names) and (numbered or not table.named):
        if not numbered:
            warn(f"{table.file} has no header, so its columns are read as {listed(names)}.")
        elif table.named and table.format != "numpy" and len(names) > 1:
            warn(f"The model's columns have no names, so go by position: {listed(table.columns)}.")
        return dict(zip(names, table.columns, strict=True))
    if numbered:
        raise InputError(f"{table.file} must have just the model's {len(names):,} unnamed columns.")
    missing = [name for name in names if name not in sources]
    spare = table.columns.keys() - sources.values()
    what = f"column {shown(missing[0])}" if len(missing) == 1 else f"columns {listed(missing)}"
    raise InputError(
        f"{table.file} lacks the {what}, which the model needs.{did_you_mean(missing[0], spare)} "
        "Add what is missing; empty cells will do."
    )
