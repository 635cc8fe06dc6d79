"""The cache: recordings converted once, into HDF5 files that never change.

A cache is a folder that is named by the format version and by the settings that decide the content.
Its `shards` hold the recordings' pieces, each under a key that is made from the bytes of its raw
file. An `index` for each data set and root has the rows that the root gave, and says where their
pieces are. `build` brings both up to date, `access` reads them, and `prune` deletes the outdated.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import platformdirs

FORMAT = 2


def cache_home(cache_dir: str | Path | None) -> Path:
    """Return the absolute path of the folder that holds the caches. None gives the user's own."""
    return Path(cache_dir or platformdirs.user_cache_dir("motion-pde")).expanduser().absolute()


def cache_folder(home: Path, kind: str, settings: Any, version: int = FORMAT) -> Path:
    """Return the folder of the "depth" or "skeleton" cache that has these plain `settings`."""
    return home / f"{kind}-v{version}-{key_of(settings)}"


def key_of(value: Any) -> str:
    """Return a short, stable name for plain data."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]
