"""What the cache keeps of a recording. A long one has many pieces, and any other has one."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Piece(NamedTuple):
    """Some consecutive frames of a recording, cleaned and encoded.

    Attributes:
        content: The frames as bytes, in a layout that the modality chooses.
        frames: How many frames there are.
        digest: Changes with any cleaned value, and is the same in every file format.
        signatures: The encoded signatures of the frames. See `datamodules.signatures`.
        facts: Plain values that a loader needs and should not have to work out, such as a centre.
        bodies: How many rows of the encoder's input a clip of the piece takes.
    """

    content: bytes
    frames: int
    digest: str
    signatures: str
    facts: Mapping[str, Any]
    bodies: int = 1


class Stored(NamedTuple):
    """A `Piece` in the cache: where its content lies in a shard, and its other fields.

    Shards and indexes store this as a JSON list, so the order of the fields is part of the format.
    """

    shard: str
    offset: int
    size: int
    frames: int
    digest: str
    signatures: str
    facts: Mapping[str, Any]
    bodies: int


def digest_of(values: np.ndarray, *notes: Any) -> str:
    """Return the digest of cleaned `values`, and of plain `notes` that go with them.

    The fingerprints in run folders of every version depend on this formula.
    """
    digest = hashlib.sha256(json.dumps([values.shape, *notes]).encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()
