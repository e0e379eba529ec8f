"""The block that a pretrained encoder makes of a text or image column, and its cache on disk."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Block, Columns, leaves
from ruleout._features.images import Pixels
from ruleout._io.model_file import stored
from ruleout._io.outputs import cache_folder
from ruleout._messages import progress, shown, warn
from ruleout.errors import InputError

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_ENCODER = "facebook/dinov2-small"
# Past these, the default encoders would take over ten minutes on a small CPU.
_MOST_CHARACTERS, _MOST_IMAGES = 4_000_000, 20_000
_TEXTS_A_CHUNK, _IMAGES_A_CHUNK, _BATCH = 1024, 128, 32
MOST_CACHE_BYTES = 2 * 10**9


def _migrate(fields: dict[str, Any], version: int) -> None:
    if version < 3:
        fields["pooling"] = fields.get("pooling") or ["cls" if fields["pixels"] else "mean"]
        fields.setdefault("checksum", None)
        fields.setdefault("prompt", "")


@stored("weights")
@dataclass(frozen=True, eq=False)
class Weights:
    """Those of a text encoder that were tuned, by name. Several columns share them."""

    arrays: dict[str, Array]


@stored("embedded", _migrate)
@dataclass(frozen=True)
class Embedded:
    """A column through the encoder of that name and fingerprint. Images come with `pixels`.

    Without a `pooling`, the encoder's own settings hold. Files before format 3 have one, and keep
    their reading: 256 tokens and no layer after that pooling, squashed images, unmasked captions.
    """

    name: str
    fingerprint: str
    column: int
    pixels: Pixels | None
    checksum: str | None
    pooling: list[str]
    prompt: str
    tuned: Weights | None = None

    def __call__(self, columns: Columns) -> Floats:
        if self.pixels is None:
            return self.of(columns.texts[self.column], columns)
        self.pixels.check_scale(columns.images[self.column])
        return self.of(columns.images[self.column], columns)

    def encoder(self, columns: Columns) -> Any:
        """Load the encoder, and check that it is the one that the model was trained with."""
        from ruleout._features.encoders import load_encoder, with_weights

        name = full_name(columns.encoder or self.name)
        encoder = load_encoder(name, columns.device, tuple(self.pooling))
        if encoder.fingerprint == self.fingerprint or encoder.checksum == self.checksum:
            return with_weights(encoder, self.tuned) if self.tuned else encoder
        advice = "Name a folder with those, or fit anew."
        if self.checksum is None:
            advice += " Or go back to the versions of ruleout and transformers that trained it."
        raise InputError(
            f"The weights or settings of {shown(name, 200)} aren't those of the encoder that the "
            f"model was trained with, {shown(self.name, 200)}. {advice}"
        )

    def of(self, items: Any, columns: Columns) -> Floats:
        """The vectors of any texts or images, made with the settings of `columns`."""
        encoder, step = self.encoder(columns), _IMAGES_A_CHUNK if self.pixels else _TEXTS_A_CHUNK
        vectors: list[Floats] = []
        with progress("Embedding", len(items), columns.verbose) as advance:
            for start in range(0, len(items), step):
                chunk = list(items[start : start + step])
                if self.pixels:
                    side = encoder.side if self.pooling else 2 * encoder.side  # Room to crop.
                    chunk = [encoder.preprocess(self.pixels.picture(one, side)) for one in chunk]
                vectors += self._embed(chunk, encoder)
                advance(len(chunk))
        return np.stack(vectors)

    def _embed(self, items: list[Any], encoder: Any) -> list[Floats]:
        """Only what the cache lacks goes through the encoder."""
        contents = (
            item.tobytes() if self.pixels else (self.prompt + item).encode(errors="replace")
            for item in items
        )
        keys = [hashlib.sha256(content).digest() for content in contents]
        path = cache_folder() / "embeddings" / f"{encoder.version}.sqlite"
        vectors = read_cache(path, keys)
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in vectors}
        # Like lengths need less padding.
        order = sorted(missing, key=lambda key: len(missing[key]))
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            embedded = encoder([missing[key] for key in batch], self.prompt)
            vectors.update(zip(batch, embedded, strict=True))
        if order:
            write_cache(path, {key: vectors[key] for key in order})
        return [vectors[key] for key in keys]


def full_name(encoder: str) -> str:
    """A name that means the same encoder from any working directory."""
    return str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder


def reads_text(block: Block) -> TypeGuard[Embedded]:
    return isinstance(block, Embedded) and block.pixels is None


def encoders_in(block: Block) -> set[str]:
    """The names of the encoders that a block, or any block inside it, needs."""
    return {one.name for one in leaves(block) if isinstance(one, Embedded)}


def embedded_blocks(columns: Columns, pixels: list[Pixels], encoder: str) -> list[Embedded]:
    """A block for each column that `encoder` suits. "auto" picks encoders where they should pay."""
    if encoder == "none" or (encoder == "auto" and find_spec("sentence_transformers") is None):
        return []
    if encoder != "auto":
        if not (columns.texts or columns.images):
            raise InputError("An encoder needs a column of text or of images, and there is none.")
        return _make_blocks(columns, pixels, encoder)
    names, blocks = [], []
    characters = sum(min(len(text), 1000) for column in columns.texts for text in column)
    if columns.texts and characters <= _MOST_CHARACTERS:
        names.append(TEXT_ENCODER)
    photos = [one for one in pixels if one.shape[0] == 3 and min(one.shape[1:]) >= 32]
    if photos and len(columns) <= _MOST_IMAGES:
        names.append(IMAGE_ENCODER)
    for name in names:
        try:
            blocks += _make_blocks(columns, photos, name)
        except InputError:
            warn(f"The encoder {name} can't be downloaded, so the model is trained without it.")
    return blocks


def _make_blocks(columns: Columns, pixels: list[Pixels], name: str) -> list[Embedded]:
    from ruleout._features.encoders import load_encoder

    name = full_name(name)
    encoder = load_encoder(name, columns.device, ())
    sources: dict[str, dict[int, Any]] = {
        "image": {one.column: one for one in pixels if one.column is not None},
        "text": dict.fromkeys(range(len(columns.texts))),
    }
    if (kind := next(filter(sources.get, encoder.kinds), None)) is None:
        raise InputError(
            f"The encoder {shown(name, 200)} takes {encoder.kinds[0]}s, and no column holds any."
        )
    encoder.try_out(kind)
    return [
        Embedded(name, encoder.fingerprint, column, source, encoder.checksum, [], encoder.prompt)
        for column, source in sources[kind].items()
    ]


@contextmanager
def _open_cache(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA auto_vacuum = FULL")  # The file shrinks as vectors are dropped.
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, value BLOB)")
        yield database
    path.touch()


def read_cache(path: Path, keys: Sequence[bytes]) -> dict[bytes, Floats]:
    """The vectors that are kept. A cache that is damaged or can't be opened holds none."""
    vectors = {}
    with suppress(OSError, sqlite3.Error, ValueError), _open_cache(path) as database:
        for key in keys:
            for (value,) in database.execute("SELECT value FROM vectors WHERE key = ?", (key,)):
                vectors[key] = np.frombuffer(value, dtype="<f4")
    return vectors


def write_cache(path: Path, vectors: Mapping[bytes, Floats]) -> None:
    """Keep vectors. Past the limit, drop the files longest unused, then the oldest vectors."""
    rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
    with suppress(OSError, sqlite3.Error):
        with _open_cache(path) as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        size = total = path.stat().st_size
        others = set(path.parent.glob("*.sqlite")) - {path}
        for other in sorted(others, key=lambda other: -other.stat().st_mtime):
            if (total := total + other.stat().st_size) > MOST_CACHE_BYTES:
                other.unlink()
        if size > MOST_CACHE_BYTES:
            with _open_cache(path) as database:
                oldest = "rowid <= (SELECT max(rowid) - count(*) * ? FROM vectors)"
                database.execute(
                    f"DELETE FROM vectors WHERE {oldest}", (0.9 * MOST_CACHE_BYTES / size,)
                )
