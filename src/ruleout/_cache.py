"""Where downloads and embeddings are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """RULEOUT_CACHE, or the system's cache folder for ruleout."""
    return Path(os.environ.get("RULEOUT_CACHE") or platformdirs.user_cache_path("ruleout"))
