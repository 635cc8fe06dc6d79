"""Which recordings a root holds, and which files are left out and why."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from datamodules.cache import Cache
from datamodules.description import Description, Identity
from datamodules.errors import InputError
from datamodules.formats import READERS
from datamodules.sources import list_sources


class Recording(NamedTuple):
    """A usable recording. `label` is from 0, and `position` is its place in the cache."""

    path: str
    label: int
    subject: int
    frames: int
    position: int


class LeftOut(NamedTuple):
    """A file that is not used. An exact copy of a file that is used is not `bad`."""

    path: str
    reason: str
    bad: bool = True


class Catalogue:
    """The recordings of `dataset` under `root`, converted into `cache_dir`.

    Attributes:
        recordings: ordered by action, subject and trial, whatever the layout of the root.
        left_out: every file that is named like a recording and is not used.
        fingerprint: a digest of the recordings' content, the same in every format.
    """

    def __init__(self, dataset: Description, root: Path, cache_dir: Path) -> None:
        advice = f"{dataset.instructions.strip()} Then pass --data.root, or set MOTION_PDE_DATA."
        if not root.exists():
            raise InputError(f"{dataset.name} is not at {root}, which does not exist.\n{advice}")
        named = [
            (source, identity)
            for source in list_sources(root)
            if source.suffix in READERS and (identity := dataset.identify(source.stem))
        ]
        if not named:
            raise InputError(f"{root} holds no recording of {dataset.name}.\n{advice}")
        self.cache = Cache(cache_dir, [source for source, _ in named], dataset.camera)
        entries = self.cache.entries

        self.left_out: list[LeftOut] = []
        copies: dict[Identity, list[Recording]] = defaultdict(list)
        for position, ((source, identity), entry) in enumerate(zip(named, entries, strict=True)):
            if fault := dataset.fault(identity) or entry.fault:
                self.left_out.append(LeftOut(source.path, fault))
            else:
                label, subject = identity.action - 1, identity.subject
                copies[identity].append(
                    Recording(source.path, label, subject, entry.frames, position)
                )

        self.recordings: list[Recording] = []
        contents = []
        for identity, (first, *others) in sorted(copies.items()):
            digest = entries[first.position].digest
            if all(entries[other.position].digest == digest for other in others):
                self.recordings.append(first)
                contents.append((identity, digest))
                self.left_out += [LeftOut(o.path, f"a copy of {first.path}", False) for o in others]
            else:
                reason = "the same recording twice, with different content: also in "
                self.left_out.append(LeftOut(first.path, reason + others[0].path))
                self.left_out += [LeftOut(other.path, reason + first.path) for other in others]
        self.left_out.sort()
        self.fingerprint = hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]
