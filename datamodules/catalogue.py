"""Which recordings a root holds, and which files are left out and why."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from datamodules.cache import Cache, Plan
from datamodules.description import Description, Identity, ProtocolName, Side


class Recording(NamedTuple):
    """A usable recording. `label` is from 0, and `position` is its place in the cache."""

    path: str
    label: int
    subject: int
    frames: int
    position: int
    side: Side


class LeftOut(NamedTuple):
    """A recording that is not used. An exact copy, or one that shows nobody, is not `bad`."""

    path: str
    reason: str
    bad: bool = True


class Catalogue:
    """The recordings that `plan` converts into `cache_dir`.

    Attributes:
        recordings: ordered by action, subject and trial, whatever the layout of the root.
        left_out: every file that is named like a recording and is not used.
        fingerprint: a digest of the recordings' content, the same in every format.
    """

    def __init__(
        self, dataset: Description, protocol: ProtocolName, plan: Plan, cache_dir: Path
    ) -> None:
        self.cache = Cache(cache_dir, plan)
        entries, root = self.cache.entries(), plan.sources[0].root

        self.left_out: list[LeftOut] = []
        copies: dict[Identity, list[Recording]] = defaultdict(list)
        for position, entry in enumerate(entries):
            path, identity = str(root / entry.name), entry.identity
            if entry.fault:
                self.left_out.append(LeftOut(path, entry.fault, entry.bad))
            elif fault := dataset.fault(identity):
                self.left_out.append(LeftOut(path, fault))
            else:
                label, side = identity.action - 1, entry.side or dataset.side(identity, protocol)
                copies[identity].append(
                    Recording(path, label, identity.subject, entry.frames, position, side)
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
