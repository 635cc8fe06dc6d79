"""Which recordings a root holds, and which files are left out and why."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from datamodules.cache.index import Index
from datamodules.cache.shards import Reader
from datamodules.description import Description, Identity, ProtocolName, Side


class Recording(NamedTuple):
    """A usable recording. `label` is from 0, or -1 if it has none. `position` is in the cache."""

    path: str
    label: int
    subject: int
    frames: int
    position: int
    side: Side
    bodies: int = 1
    digest: str = ""


class LeftOut(NamedTuple):
    """A recording that is not used. An exact copy, or one that shows nobody, is not `bad`."""

    path: str
    reason: str
    bad: bool = True


class Catalogue:
    """The recordings that an `index` lists, in the cache at `folder`, and files that are `unread`.

    Attributes:
        recordings: ordered by action, subject and trial, whatever the layout of the root.
        left_out: every file that is named like a recording and is not used.
        fingerprint: a digest of the recordings' content, the same in every format.
    """

    def __init__(
        self,
        dataset: Description,
        protocol: ProtocolName,
        folder: Path,
        index: Index,
        unread: Sequence[LeftOut],
    ) -> None:
        self.cache = Reader(folder, [entry.stored for entry in index.entries])
        self.shards = [folder / name for name in index.shards]

        self.left_out = [*unread]
        copies: dict[Identity, list[Recording]] = defaultdict(list)
        for position, entry in enumerate(index.entries):
            path, identity = str(Path(index.base, entry.name)), entry.identity
            if not entry.stored:
                self.left_out.append(LeftOut(path, entry.fault, entry.bad))
            elif fault := dataset.fault(identity):
                self.left_out.append(LeftOut(path, fault))
            else:
                label, side = identity.action - 1, entry.side or dataset.side(identity, protocol)
                frames, bodies, digest = entry.stored.facts
                copies[identity].append(
                    Recording(path, label, identity.subject, frames, position, side, bodies, digest)
                )

        self.recordings: list[Recording] = []
        contents = []
        for identity, (first, *others) in sorted(copies.items()):
            if all(other.digest == first.digest for other in others):
                self.recordings.append(first)
                contents.append((identity, first.digest, *[first.side] * dataset.is_own))
                self.left_out += [LeftOut(o.path, f"a copy of {first.path}", False) for o in others]
            else:
                reason = "the same recording twice, with different content: also in "
                self.left_out.append(LeftOut(first.path, reason + others[0].path))
                self.left_out += [LeftOut(other.path, reason + first.path) for other in others]
        self.left_out.sort()
        self.fingerprint = hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]
