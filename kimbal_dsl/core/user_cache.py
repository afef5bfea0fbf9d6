"""The folder in which kimbal keeps what it can fetch or make again."""

import os
from pathlib import Path


def user_cache_folder() -> Path:
    """`KIMBAL_CACHE`, else the system's cache folder for kimbal. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("KIMBAL_CACHE") or user_cache_path("kimbal")).expanduser()
