"""Download and read the papers' nine data sets, prepared as the papers describe."""

import gzip
import hashlib
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from ruleout._arrays import Array, Floats
from ruleout._io.outputs import atomic_write, cache_folder
from ruleout._messages import check_choice
from ruleout.errors import InputError
from ruleout.papers._dataset import Dataset

# A row a file: its data set, its path in the cache, its checksum, and its addresses.
DOWNLOADS = pd.read_csv(Path(__file__).with_name("downloads.csv"), index_col="dataset")
_RETRIES = 2
_CIFAR_MEAN = np.array([0.4914, 0.4822, 0.4465], dtype=np.float32)
_CIFAR_SPREAD = np.array([0.247, 0.243, 0.261], dtype=np.float32)
_NEWS_FEATURES = 1000


def load_dataset(name: str, folder: str | os.PathLike[str] | None = None) -> Dataset:
    """One of the papers' data sets.

    Args:
        name: mnist, fashion-mnist, kmnist, 20news, cifar10, yeast, texture, dermatology or control.
        folder: Read the files from here, as they are. By default they are downloaded to a cache
            and verified.
    """
    check_choice("data set", name, _READERS)
    read, published_rows = _READERS[name]
    paths = files_of(name, folder)
    try:
        data = read(name, *paths)
    except (ValueError, LookupError, EOFError, OSError, zlib.error, tarfile.TarError) as error:
        place = ", ".join(map(str, paths)) or "OpenML"
        raise InputError(f"Couldn't read {name} from {place}: {error}.") from error
    data.partial = len(data.x) < published_rows
    return data


def files_of(name: str, folder: str | os.PathLike[str] | None) -> list[Path]:
    """A data set's files: those in `folder`, or downloaded ones. OpenML serves Texture without."""
    downloads = DOWNLOADS[DOWNLOADS.index == name]
    if folder is None:
        return [fetch(*download) for download in downloads.to_numpy()]
    if not Path(folder).is_dir():
        raise InputError(f"The data folder {folder} doesn't exist.")
    return [_find_file(Path(folder), path) for path in [*downloads["path"]] or ["uci/texture.dat"]]


def _find_file(folder: Path, path: str) -> Path:
    for choice in (path, path.replace("cifar-10-binary", "cifar-10-binary-part")):
        if (folder / choice).is_file():
            return folder / choice
    raise InputError(f"{folder / path} is missing. Put it there, or name no folder to download it.")


def fetch(path: str, sha256: str, urls: str) -> Path:
    """The verified file in the cache. A missing or damaged one comes from the first URL to work."""

    def download(url: str, to: str, cache: pooch.Pooch) -> None:
        pooch.HTTPDownloader(chunk_size=2**18)(url, to, cache)
        if checksum(to, path) != sha256:
            raise ValueError("its checksum is wrong")

    if (cached := cache_folder() / path).is_file() and checksum(cached, path) != sha256:
        cached.unlink()
    faults = []
    for url in urls.split():
        cache = pooch.Pooch(cache_folder(), "", {path: None}, {path: url}, _RETRIES)
        try:
            return Path(cache.fetch(path, downloader=download))
        except (OSError, ValueError) as error:
            faults.append(f"{url}: {error}")
    raise InputError(
        f"Couldn't download {'; nor '.join(faults)}. Get the file elsewhere, and save it as "
        f"{cached}, or as DIR/{path} for --data DIR."
    )


def checksum(file: str | Path, name: str) -> str | None:
    """The file's SHA-256. For an IDX file, that of the bytes inside its gzip, or None if broken."""
    opener = gzip.open if name.endswith("-ubyte.gz") else open
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), opener(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


def _read_idx(path: Path) -> Array:
    raw = gzip.decompress(path.read_bytes())
    if raw[:3] != b"\0\0\x08":
        raise ValueError(f"{path.name} is no IDX file of bytes")
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * raw[3]).reshape(shape)


def _digits(name: str, *paths: Path) -> Dataset:
    x, y, x_test, y_test = map(_read_idx, paths)
    return Dataset(name, x.astype(np.float32) / 255, y, x_test.astype(np.float32) / 255, y_test)


def _members(path: Path, pattern: str) -> Iterator[tuple[str, bytes]]:
    """The names and bytes of an archive's files that match. Nothing is unpacked to disk."""
    with tarfile.open(path, "r|gz") as archive:
        for member in archive:
            wanted = member.isfile() and re.search(pattern, member.name)
            if wanted and (file := archive.extractfile(member)):
                yield member.name, file.read()


def _cifar(name: str, path: Path) -> Dataset:
    batches = sorted(_members(path, r"(^|/)(data_batch_\d|test_batch)\.bin$"))

    def read(kind: str) -> tuple[Floats, Array]:
        raw = b"".join(content for member, content in batches if kind in Path(member).name)
        records = np.frombuffer(raw, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        images = np.divide(pixels, 255, dtype=np.float32, order="C")
        images -= _CIFAR_MEAN
        images /= _CIFAR_SPREAD
        return images, records[:, 0].copy()

    return Dataset(name, *read("data_batch"), *read("test_batch"))


def read_posts(path: Path) -> tuple[list[bytes], list[str]]:
    """The archive's posts, in the order of their names, and each one's newsgroup."""
    members = sorted(_members(path, r"20news-bydate-(train|test)/[^/]+/\d+$"))
    return [text for _, text in members], [Path(name).parent.name for name, _ in members]


def _news(name: str, path: Path) -> Dataset:
    """The features of all posts. They are slow to compute, and so cached."""
    posts, groups = read_posts(path)
    digest = hashlib.sha256(b"\0".join(posts)).hexdigest()
    cached = cache_folder() / "20news" / f"features-v1-{digest[:16]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return Dataset(name, np.load(cached, allow_pickle=False), groups)
    features = reduce_texts([text.decode("latin-1") for text in posts])
    with suppress(OSError), atomic_write(cached) as temporary:  # The cache may be read-only.
        np.save(temporary, features)
    return Dataset(name, features, groups)


def reduce_texts(texts: list[str]) -> Floats:
    """Tf-idf, cut to 1,000 dimensions by SVD."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Words of a single post link no posts, and would double the memory that the SVD needs.
    words = TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(texts)
    size = min(_NEWS_FEATURES, min(words.shape) - 1)
    return TruncatedSVD(size, random_state=0).fit_transform(words)


def _uci(name: str, path: Path) -> Dataset:
    """A table with the class last. Yeast's rows start with a name; Control's are in class order."""
    separator = r"\s+" if name in ("yeast", "control") else ","
    table = pd.read_csv(path, sep=separator, header=None, na_values="?", comment="@")
    y = np.arange(len(table)) // 100 if name == "control" else table.pop(table.columns[-1])
    return Dataset(name, table.iloc[:, 1:] if name == "yeast" else table, y, standardize=True)


def _texture(name: str, path: Path | None = None) -> Dataset:
    if path is not None:
        return _uci(name, path)
    from sklearn.datasets import fetch_openml

    # scikit-learn verifies the download against the checksum that OpenML gives.
    home = str(cache_folder())
    x, y = fetch_openml(data_id=40499, data_home=home, return_X_y=True, as_frame=False)
    if x.shape != (5500, 40) or np.unique(y, return_counts=True)[1].tolist() != [500] * 11:
        raise ValueError("it doesn't hold 500 rows of 40 features for each of 11 classes")
    return Dataset(name, x, y, standardize=True)


# Each reader, and the rows that the published set has outside its test part.
_READERS: dict[str, tuple[Callable[..., Dataset], int]] = {
    "mnist": (_digits, 60_000),
    "fashion-mnist": (_digits, 60_000),
    "kmnist": (_digits, 60_000),
    "20news": (_news, 18_846),
    "cifar10": (_cifar, 50_000),
    "yeast": (_uci, 1_484),
    "texture": (_texture, 5_500),
    "dermatology": (_uci, 366),
    "control": (_uci, 600),
}
