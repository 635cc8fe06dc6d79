"""`motion-pde cache`: list the caches with their sizes, and delete what is outdated."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.errors import InputError
from lightning_app.commands.parsing import Command
from lightning_app.terminal import say

if TYPE_CHECKING:
    from datamodules.cache.prune import Usage


def add_cache_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data.cache_dir",
        dest="cache_dir",
        metavar="DIR",
        help="the folder of the caches, by default under the user's cache folder",
    )
    parser.add_argument(
        "--prune",
        action="store_true",
        help="delete what is outdated, but nothing that is in use or is a recording's only copy",
    )


def run_cache(options: Namespace) -> int:
    """Prune the caches if that is asked for, and then list them."""
    from datamodules.cache import cache_home
    from datamodules.cache.prune import list_caches, prune

    home = cache_home(options.cache_dir)
    if options.cache_dir and not home.is_dir():
        raise InputError(f"--data.cache_dir {home} is not a folder")

    deleted = prune(home) if options.prune else {}
    caches = list_caches(home)
    if options.json:
        say(_as_json(caches, deleted))
        return 0

    for path in deleted:
        say(f"Deleted {path.relative_to(home)}")
    for cache in caches:
        say(_describe(cache))
    say(f"{_megabytes(sum(cache.size for cache in caches))} in {home}")

    if options.prune:
        say(f"Freed {_megabytes(sum(deleted.values()))}.")
    elif any(cache.outdated for cache in caches):
        say("--prune deletes what is outdated.")
    return 0


def _as_json(caches: Sequence[Usage], deleted: Mapping[Path, int]) -> str:
    report = {
        "caches": [cache._asdict() for cache in caches],
        "freed": sum(deleted.values()),
        "deleted": list(deleted),
    }
    return json.dumps(report, default=str)


def _describe(cache: Usage) -> str:
    heading = f"{cache.folder.name}: {_megabytes(cache.size)}"
    if cache.outdated:
        heading += f", of which {_megabytes(cache.outdated)} are outdated"

    lines = [heading, *(f"  from {root}" for root in cache.roots)]
    if cache.only_copies:
        lines.append(f"  the raw files of {cache.only_copies:,} of its recordings are gone")
    if cache.in_use:
        lines.append(f"  {_megabytes(cache.in_use)} can be pruned when no run is using them")
    return "\n".join(lines)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


COMMANDS = [
    Command("cache", "list the caches with their sizes, or prune them", add_cache_flags, run_cache)
]
