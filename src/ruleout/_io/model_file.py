"""The model file: safetensors that holds JSON, arrays, a format version and a checksum."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from ruleout._io.model_records import decode, encode
from ruleout._io.outputs import atomic_write
from ruleout.errors import ModelFileError

FORMAT_VERSION = 3
_BLANK = "0" * 64
_MOST_HEADER_BYTES = 16 * 2**20
_MALFORMED = (AttributeError, LookupError, RecursionError, SafetensorError, TypeError, ValueError)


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
    return ModelFileError(
        f"{path} is cut short or altered: {cause}. Copy it again, or fit the model anew."
    )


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
        raise ModelFileError(
            f"{path} isn't a ruleout model file, or is cut short. `ruleout fit` writes one."
        ) from error
