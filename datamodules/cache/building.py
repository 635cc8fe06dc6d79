"""Carrying out a plan, in memory that does not grow with the recordings."""

import hashlib
import json
import logging
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from datamodules.atomic import remove_abandoned
from datamodules.cache.index import Entry, Index, read_index, write_index
from datamodules.cache.plan import Content, Job, Plan, key_of, version_of
from datamodules.cache.shards import Draft, Facts, Shards, Stored
from datamodules.errors import InputError, NothingRecorded
from datamodules.locks import locked

MAX_THREADS = 8
SHARD_BYTES = 2**27
# Recordings in a shard. The first ones are small, so that an early interruption also loses little.
FEWEST, MOST = 16, 2048

Converted = tuple[Content, Facts] | InputError

log = logging.getLogger(__name__)


def current_index(path: Path, root: Path, plan: Plan) -> Index:
    """The index at `path`, once it and its shards are whole and agree with the plan."""
    version = key_of([version_of(plan.sources), plan.protocol])
    if index := _usable(path, version):
        return index
    with locked(path.parent, wait=True):
        if index := _usable(path, version):  # another process has built it meanwhile
            return index
        remove_abandoned(path.parent)
        entries = _build(Shards(path.parent), plan, version)
        index = Index(str(root.absolute()), str(plan.sources[0].root.absolute()), version, entries)
        write_index(path, index)
    return index


def _usable(path: Path, version: str) -> Index | None:
    index = read_index(path)
    if index and index.version == version and not Shards(path.parent).damaged(index.shards):
        return index
    return None


def _build(shards: Shards, plan: Plan, version: str) -> list[Entry]:
    for name in shards.damaged(shards.names()):
        log.warning("%s is damaged. Converting its recordings again.", shards.folder / name)
        (shards.folder / name).unlink(missing_ok=True)
    stored: dict[str, Stored] = {}
    for name in shards.names():
        stored.update(shards.contents(name))

    listed: list[tuple[str, Entry]] = []

    def unconverted() -> Iterator[tuple[str, Job]]:
        for position, job in enumerate(plan.jobs):
            content = version_of(job.sources) if job.sources else [version, position]
            key = key_of([job.salt + job.name, content])
            listed.append((key, Entry(job.name, job.identity, job.side)))
            if key not in stored:
                yield key, job

    jobs = [*unconverted()] if isinstance(plan.jobs, Sized) else unconverted()
    faults = _store(jobs, shards, stored)
    return [entry._replace(**faults.get(key) or {"stored": stored[key]}) for key, entry in listed]


def _store(
    jobs: Iterable[tuple[str, Job]], shards: Shards, stored: dict[str, Stored]
) -> dict[str, dict[str, Any]]:
    """Convert jobs into new shards, which join `stored`. Return the faults of those that fail."""
    faults, draft, room = {}, Draft(), FEWEST
    for key, outcome in tqdm(
        _convert_all(jobs),
        "Converting",
        len(jobs) if isinstance(jobs, Sized) else None,
        unit=" recordings",
        mininterval=0.5 if sys.stderr.isatty() else 10,
        disable=not jobs,
    ):
        if isinstance(outcome, InputError):
            faults[key] = {"fault": str(outcome), "bad": not isinstance(outcome, NothingRecorded)}
            continue
        draft.add(key, *outcome)
        if len(draft.contents) == room or draft.size >= SHARD_BYTES:
            stored.update(shards.contents(shards.write(draft)))
            draft, room = Draft(), min(2 * room, MOST)
    if draft.contents:
        stored.update(shards.contents(shards.write(draft)))
    draft.file.close()
    return faults


def _convert_all(jobs: Iterable[tuple[str, Job]]) -> Iterator[tuple[str, Converted]]:
    """Convert in threads (inflating and NumPy release the GIL), only a few recordings ahead."""
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[tuple[str, Converted]]] = deque()
        for key, job in jobs:
            pending.append(pool.submit(_convert, key, job))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _convert(key: str, job: Job) -> tuple[str, Converted]:
    try:
        content = job.convert()
    except InputError as error:
        return key, error
    notes = [content.values.shape, *(array.tolist() for array in content.attributes.values())]
    digest = hashlib.sha256(json.dumps(notes).encode())
    digest.update(content.values.data)
    return key, (content, Facts(content.frames, content.bodies, digest.hexdigest()))
