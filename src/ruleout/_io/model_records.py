"""Turn a model's parts into JSON and arrays, and back. Only registered records are ever built."""

import dataclasses
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

from ruleout._arrays import Array

T = TypeVar("T", bound=type)
Migration = Callable[[dict[str, Any], int], None]
_TYPES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_MIGRATIONS: dict[str, Migration | None] = {}


def stored(name: str, migrate: Migration | None = None) -> Callable[[T], T]:
    """Let a dataclass into model files. The name and the fields become part of the format.

    `migrate` is given the fields as they were read and the file's version. It updates the fields,
    or refuses them with a ValueError.
    """

    def register(kind: T) -> T:
        _TYPES[name], _NAMES[kind], _MIGRATIONS[name] = kind, name, migrate
        return kind

    return register


def encode(root: Any) -> tuple[Any, dict[str, Array]]:
    """JSON for `root`, and the arrays that it refers to. A shared record is written once."""
    arrays: dict[str, Array] = {}
    records: list[Any] = []
    positions: dict[int, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := f"array{len(arrays)}"] = np.array(value, order="C", copy=True)
            return {"array": name}
        if type(value) in _NAMES:
            if id(value) not in positions:
                fields = {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
                positions[id(value)] = len(records)
                records.append({"type": _NAMES[type(value)], "fields": fields})
            return {"record": positions[id(value)]}
        if isinstance(value, dict):
            return {"map": {key: plain(item) for key, item in value.items()}}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    return {"root": plain(root), "records": records}, arrays


def decode(document: Any, arrays: dict[str, Array], version: int) -> Any:
    """What `encode` was given, with lists for tuples."""
    records: list[Any] = []

    def rich(value: Any) -> Any:
        if isinstance(value, list):
            return [rich(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        if "record" in value:
            return records[value["record"]]
        return {key: rich(item) for key, item in value["map"].items()}

    for record in document["records"]:
        kind, fields = _TYPES[record["type"]], rich({"map": record["fields"]})
        if migrate := _MIGRATIONS[record["type"]]:
            migrate(fields, version)
        for field in dataclasses.fields(kind):
            if field.name in fields and not _conforms(fields[field.name], field.type):
                raise TypeError(f"{record['type']}.{field.name} holds the wrong type")
        records.append(kind(**fields))
    return rich(document["root"])


def _conforms(value: Any, hint: Any) -> bool:
    """Whether a decoded value is of the type that its field declares."""
    hint = getattr(hint, "__value__", hint)
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_conforms(value, option) for option in arguments)
    if origin in (list, tuple):
        return isinstance(value, list) and all(_conforms(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(v, arguments[1]) for v in value.values())
    if origin is Literal:
        return value in arguments
    if getattr(origin, "_is_protocol", False):
        return type(value) in _NAMES and callable(value)
    return origin is Any or isinstance(value, int | float if origin is float else origin)
