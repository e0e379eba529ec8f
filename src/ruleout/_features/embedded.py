"""The block that a pretrained encoder makes of a text or image column."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ruleout._arrays import Floats
from ruleout._features.columns import Block, Columns
from ruleout._features.combined import leaves
from ruleout._features.embedding_cache import recall, remember
from ruleout._features.images import Pixels
from ruleout._io.model_records import stored
from ruleout._messages import shown, warn
from ruleout._progress import progress
from ruleout.errors import InputError

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_ENCODER = "facebook/dinov2-small"
# Past these, the default encoders would take over ten minutes on a small CPU.
_MOST_CHARACTERS = 4_000_000
_MOST_IMAGES = 20_000
_CHUNK, _BATCH = 1024, 32


@stored("embedded")
@dataclass(frozen=True)
class Embedded:
    """A column through the encoder of that name and fingerprint. Images come with `pixels`.

    The `checksum` of its files still holds where another transformers lays the weights out anew.
    """

    name: str
    fingerprint: str
    column: int
    pixels: Pixels | None
    checksum: str | None = None
    pooling: list[str] | None = None
    prompt: str = ""

    def __call__(self, columns: Columns) -> Floats:
        source = columns.texts if self.pixels is None else columns.images
        if self.pixels is not None:
            self.pixels.check_scale(source[self.column])
        return self.of(source[self.column], columns)

    def encoder(self, columns: Columns) -> Any:
        """The encoder, where `columns` say that it is now."""
        from ruleout._features.encoders import load_encoder

        encoder = load_encoder(name := columns.encoder or self.name, columns.device)
        if encoder.fingerprint == self.fingerprint or encoder.checksum == (self.checksum or ""):
            return encoder
        raise InputError(
            f"The weights of {shown(name, 200)} aren't those of the encoder that the model was "
            f"trained with, {shown(self.name, 200)}. Name a folder with those, or fit anew."
            + " Or go back to the version of transformers that it was trained with."
            * (self.checksum is None)
        )

    def of(self, items: Any, columns: Columns) -> Floats:
        """The vectors of any texts or images, made with the settings of `columns`."""
        encoder = self.encoder(columns)
        vectors: list[Floats] = []
        with progress("Embedding", len(items), columns.verbose) as advance:
            for start in range(0, len(items), _CHUNK):
                chunk = list(items[start : start + _CHUNK])
                if self.pixels is None:
                    chunk = [self.prompt + text for text in chunk]
                else:
                    chunk = [np.asarray(self.pixels.picture(one, encoder.side)) for one in chunk]
                vectors += self._cached(chunk, encoder)
                advance(len(chunk))
        return np.stack(vectors)

    def _cached(self, items: Sequence[Any], encoder: Any) -> list[Floats]:
        keys = [
            hashlib.sha256(item if self.pixels else item.encode(errors="replace")).digest()
            for item in items
        ]
        shelf = hashlib.sha256(f"{encoder.version} {self.pooling}".encode()).hexdigest()[:32]
        known = recall(shelf, keys)
        wanted = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        order = sorted(wanted, key=lambda key: len(wanted[key]))  # Like lengths need less padding.
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            found = encoder([wanted[key] for key in batch], self.pooling)
            known.update(zip(batch, found, strict=True))
        if order:
            remember(shelf, {key: known[key] for key in order})
        return [known[key] for key in keys]


def encoders_in(block: Block) -> set[str]:
    """The names of the encoders that a block, or any block inside it, needs."""
    return {one.name for one in leaves(block) if isinstance(one, Embedded)}


def embedded_blocks(columns: Columns, pixels: list[Pixels], encoder: str) -> list[Embedded]:
    """A block for each column that `encoder` suits. "auto" picks encoders where they should pay."""
    if encoder == "none":
        return []
    if encoder != "auto":
        if not (columns.texts or columns.images):
            raise InputError("An encoder needs a column of text or of images, and there is none.")
        return _blocks(columns, pixels, encoder)
    if find_spec("transformers") is None:
        return []
    names = []
    characters = sum(min(len(text), 1000) for column in columns.texts for text in column)
    if columns.texts and characters <= _MOST_CHARACTERS:
        names.append(TEXT_ENCODER)
    photos = [one for one in pixels if one.shape[0] == 3 and min(one.shape[1:]) >= 32]
    if photos and len(columns) <= _MOST_IMAGES:
        names.append(IMAGE_ENCODER)
    blocks = []
    for name in names:
        try:
            blocks += _blocks(columns, photos, name)
        except InputError:
            warn(f"The encoder {name} can't be downloaded, so the model is trained without it.")
    return blocks


def _blocks(columns: Columns, pixels: list[Pixels], name: str) -> list[Embedded]:
    from ruleout._features.encoders import load_encoder

    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    encoder = load_encoder(name, columns.device)
    found: dict[str, list[tuple[int, Pixels | None]]] = {
        "image": [(one.column, one) for one in pixels if one.column is not None],
        "text": [(at, None) for at in range(len(columns.texts))],
    }
    kind = next(filter(found.get, encoder.kinds), None)
    if kind is None:
        raise InputError(
            f"The encoder {shown(name, 200)} takes {encoder.kinds[0]}s, and no column holds any."
        )
    own = encoder.checksum, *encoder.pooling_and_prompt(kind)
    return [Embedded(name, encoder.fingerprint, at, source, *own) for at, source in found[kind]]
