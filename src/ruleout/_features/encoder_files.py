"""What an encoder's own files say of it, on a model hub or in a folder."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruleout._messages import shown
from ruleout.errors import InputError

# Each pooling of sentence-transformers, and the flag by which its older files ask for it.
POOLINGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# The makers of E5 ask for this prompt in its description, and in none of its files.
_E5, _E5_PROMPT = re.compile(r"(?i)\be5-(small|base|large)\b(?!-instruct)"), "query: "


def _folder(name: str) -> Path:
    """That of an encoder which has been loaded. A hub's is named after its revision."""
    from transformers.utils import cached_file

    return Path(cached_file(name, "config.json", local_files_only=True)).parent


def settings(name: str, file: str) -> Any:
    """One of the encoder's JSON files, of the same revision; empty where it has none."""
    from transformers.utils import cached_file

    if not (path := (folder := _folder(name)) / file).is_file():
        with suppress(OSError):
            cached_file(name, file, revision=folder.name)
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{path} isn't valid JSON: {error}. Copy the encoder again.") from error


def pooling_and_prompt(name: str) -> tuple[list[str], str]:
    """How a text encoder pools its tokens, and what it wants before a text to classify."""
    pooling, prompt = ["mean"], _E5_PROMPT * bool(_E5.search(Path(name).name))
    modules = settings(name, "modules.json")
    for folder in (one["path"] for one in modules if one["type"].endswith(".Pooling")):
        given = settings(name, f"{folder}/config.json")
        modes = given.get("pooling_mode") or [key for key in POOLINGS if given.get(POOLINGS[key])]
        pooling = [modes] if isinstance(modes, str) else modes or pooling
    if unknown := sorted(set(pooling) - POOLINGS.keys()):
        raise InputError(
            f"The encoder {shown(name, 200)} pools by {shown(unknown[0])}, and ruleout only by: "
            f"{', '.join(POOLINGS)}. Name another."
        )
    given = settings(name, "config_sentence_transformers.json") if modules else {}
    prompts = {key.lower(): text for key, text in (given.get("prompts") or {}).items()}
    own = prompts.get("classification") or prompts.get(
        str(given.get("default_prompt_name")).lower()
    )
    return pooling, own or (_E5_PROMPT if prompts.get("query") == _E5_PROMPT else prompt)


def checksum(name: str) -> str | None:
    """A hash of the files of weights, in which no library has a say."""
    digests = b""
    for path in sorted(_folder(name).glob("model*.safetensors")):
        with path.open("rb") as file:
            digests += hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(digests).hexdigest()[:32] if digests else None
