"""Fetch a file into the cache, and keep it only if its checksum is right."""

import gzip
import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from ruleout._cache import cache_folder
from ruleout.errors import InputError

_RETRIES = 2


@dataclass(frozen=True)
class Download:
    """A published file. With `unpacked`, the checksum is that of the bytes inside its gzip."""

    path: str
    url: str
    sha256: str
    unpacked: bool = False
    mirrors: tuple[str, ...] = ()


def fetch(file: Download) -> Path:
    """The verified file in the cache. A missing or damaged one is downloaded."""
    path = cache_folder() / file.path
    if path.is_file() and not is_intact(path, file):
        path.unlink()

    def download(url: str, to: str, cache: pooch.Pooch) -> None:
        pooch.HTTPDownloader(chunk_size=2**18)(url, to, cache)
        if not is_intact(Path(to), file):
            raise ValueError("its checksum is wrong")

    faults = []
    for url in (file.url, *file.mirrors):
        cache = pooch.Pooch(cache_folder(), "", {file.path: None}, {file.path: url}, _RETRIES)
        try:
            return Path(cache.fetch(file.path, downloader=download))
        except (OSError, ValueError) as error:
            faults.append(f"{url}: {error}")
    raise InputError(
        f"Couldn't download {'; nor '.join(faults)}. If that stays so, get the file elsewhere and "
        f"save it as {path}, where it is verified. Or save it as DIR/{file.path}, and name that "
        "folder with --data DIR."
    )


def is_intact(path: Path, file: Download) -> bool:
    """Whether its checksum is the published one."""
    try:
        with gzip.open(path) if file.unpacked else path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
