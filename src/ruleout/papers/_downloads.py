"""Fetch a file into the cache, and keep it only if its checksum is right."""

import gzip
import hashlib
import http.client
import time
import urllib.error
import urllib.request
import zlib
from dataclasses import dataclass
from pathlib import Path

from ruleout._cache import cache_folder
from ruleout._io.atomic import atomic_write
from ruleout._progress import progress
from ruleout.errors import InputError

_WAITS = (0.0, 1.0, 4.0)
_TIMEOUT = 60
_MOST_BYTES = 256 * 2**20
_BLOCK = 2**18


@dataclass(frozen=True)
class Remote:
    """A published file. With `unpacked`, the checksum is that of the bytes inside its gzip."""

    path: str
    url: str
    sha256: str
    unpacked: bool = False


class _BadReplyError(Exception):
    """The server answered, but not with the file."""


def fetch(remote: Remote) -> Path:
    """The verified file in the cache. A missing or damaged one is downloaded."""
    path = cache_folder() / remote.path
    if path.is_file() and _is_intact(path, remote):
        return path
    for wait in _WAITS:
        time.sleep(wait)
        try:
            with atomic_write(path) as temporary:
                _download(remote.url, temporary)
                if not _is_intact(temporary, remote):
                    raise _BadReplyError("its checksum is wrong")
        except (OSError, http.client.HTTPException, _BadReplyError) as error:
            cause = error
            if isinstance(error, urllib.error.HTTPError) and error.code in (403, 404, 410):
                break
        else:
            return path
    raise InputError(
        f"Couldn't download {remote.url}: {cause}. Try again later, or save the file as "
        f"DIR/{remote.path} and name that folder with --data DIR."
    ) from cause


def _download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=_TIMEOUT) as reply, path.open("wb") as file:
        promised = reply.length or 0
        with progress(f"Downloading {url}", promised or 1) as advance:
            while block := reply.read(_BLOCK):
                advance(file.write(block))
                if file.tell() > _MOST_BYTES:
                    raise _BadReplyError("the reply is far longer than the file")
        if file.tell() < promised:
            raise _BadReplyError(f"the reply was cut at {file.tell():,} of {promised:,} bytes")


def _is_intact(path: Path, remote: Remote) -> bool:
    digest = hashlib.sha256()
    try:
        with gzip.open(path) if remote.unpacked else path.open("rb") as file:
            while (block := file.read(_BLOCK)) and file.tell() <= _MOST_BYTES:
                digest.update(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    return digest.hexdigest() == remote.sha256
