"""What there is to convert."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from datamodules.description import Identity, ProtocolName, Side
from datamodules.errors import InputError
from datamodules.sources import Source


class Content(NamedTuple):
    """What is kept of a recording. Integer `values` are compressed, a frame at a time.

    `bodies` is how many rows of the encoder's input a clip of it takes.
    """

    frames: int
    values: np.ndarray
    attributes: Mapping[str, np.ndarray] = {}
    bodies: int = 1


class Job(NamedTuple):
    """A recording to convert.

    Attributes:
        side: given only by a file that fixes the split itself.
        sources: the files that decide its content. By default, all of the plan's.
        salt: what else tells it from other recordings, where names are not unique.
    """

    name: str
    identity: Identity
    convert: Callable[[], Content]
    side: Side | None = None
    sources: Sequence[Source] = ()
    salt: str = ""


class Plan(NamedTuple):
    """The `jobs` that come of a root's `sources`, and their `protocol` if it decides them."""

    sources: Sequence[Source]
    jobs: Iterable[Job]
    protocol: ProtocolName | None = None
    broken_zips: Sequence[Source] = ()
    notes: Sequence[str] = ()


def fail(error: InputError) -> NoReturn:
    """The conversion of a recording that is known beforehand to be unusable."""
    raise error


def key_of(value: Any) -> str:
    """A short name for plain data."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def version_of(sources: Sequence[Source]) -> str:
    """A name that changes when any of these files does."""
    return key_of([(source.name, source.size, source.stamp) for source in sources])
