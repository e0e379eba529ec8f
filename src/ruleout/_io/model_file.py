"""The model file: safetensors that holds JSON, arrays, a format version and a checksum.

Only records that are registered with `stored` are ever built from one.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from ruleout._arrays import Array
from ruleout._io.outputs import atomic_write
from ruleout.errors import ModelFileError

FORMAT_VERSION = 3
_BLANK = "0" * 64
_MOST_HEADER_BYTES = 16 * 2**20
_MALFORMED = (AttributeError, LookupError, RecursionError, SafetensorError, TypeError, ValueError)
T = TypeVar("T", bound=type)
Migration = Callable[[dict[str, Any], int], None]
_TYPES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_MIGRATIONS: dict[str, Migration | None] = {}


def write_model(path: str | os.PathLike[str], root: Any) -> None:
    """Write `root`, which is made of JSON values, arrays and stored records."""
    document, arrays = encode(root)
    arrays["document"] = np.frombuffer(json.dumps(document).encode(), dtype=np.uint8)
    stamp = json.dumps({"format_version": FORMAT_VERSION, "sha256": _BLANK})
    content = safetensors.save(arrays, metadata={"ruleout": stamp})
    digest = hashlib.sha256(content).hexdigest()
    with atomic_write(path) as temporary:
        temporary.write_bytes(content.replace(_BLANK.encode(), digest.encode(), 1))


def read_model(path: str | os.PathLike[str]) -> Any:
    """What `write_model` was given."""
    path = Path(path)
    if path.is_dir():
        raise ModelFileError(f"{path} is a folder. Name a model file.")
    version, digest = _stamp(path)
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, from a newer ruleout; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade ruleout."
        )
    content = path.read_bytes()
    if hashlib.sha256(content.replace(digest, _BLANK.encode(), 1)).hexdigest().encode() != digest:
        raise damaged(path, "its checksum is wrong")
    try:
        arrays = safetensors.load(content)
        return decode(json.loads(arrays["document"].tobytes()), arrays, version)
    except _MALFORMED as error:
        raise damaged(path, "its contents aren't a model's") from error


def damaged(path: str | os.PathLike[str], cause: str) -> ModelFileError:
    """The error for a file that was a model once."""
    return ModelFileError(f"{path} is cut short or altered: {cause}. Copy it again, or fit anew.")


def _stamp(path: Path) -> tuple[int, bytes]:
    """The format version and the checksum, read without loading a file that is no model."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(min(length, _MOST_HEADER_BYTES))
    try:
        stamp = json.loads(json.loads(header)["__metadata__"]["ruleout"])
        return int(stamp["format_version"]), stamp["sha256"].encode()
    except (*_MALFORMED, OverflowError) as error:
        if b'"ruleout"' in header[:64]:
            raise damaged(path, "its header is incomplete") from error
        raise ModelFileError(f"{path} isn't a ruleout model file, or is cut short.") from error


def stored(name: str, migrate: Migration | None = None) -> Callable[[T], T]:
    """Let a dataclass into model files. The name and the fields become part of the format.

    `migrate` is given the fields as they were read and the file's version. It updates the fields,
    or refuses them with a ValueError.
    """

    def register(kind: T) -> T:
        _TYPES[name], _NAMES[kind], _MIGRATIONS[name] = kind, name, migrate
        return kind

    return register


def added_in(format_version: int, **defaults: Any) -> Migration:
    """The migration that gives older files the fields which they lack."""

    def migrate(fields: dict[str, Any], version: int) -> None:
        if version < format_version:
            fields.update(defaults | fields)

    return migrate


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
