"""Skeletons as the cache keeps them: plain float32. Even an hour of them is one piece."""

from typing import TYPE_CHECKING

import numpy as np

from datamodules import signatures
from datamodules.cache.shards import Piece, Stored, digest_of
from datamodules.formats.assembly import Tracks
from datamodules.signatures import FRAMES_FACT
from datamodules.skeletons.cleaning import standard_people
from datamodules.skeletons.layouts import Layout
from datamodules.skeletons.signatures import frame_signatures_of_tracks, signatures_of_tracks

if TYPE_CHECKING:
    from datamodules.cache.access import OpenCache


def encode_people(people: np.ndarray, raw_xyz: np.ndarray, metre: float | None = None) -> Piece:
    """Return a recording of one action as a piece for the cache.

    Args:
        people: (people, frames, joints, 3), in the standard place and size.
        raw_xyz: (tracks, frames, joints, 3), as the file holds them.
        metre: A metre in the file's unit, if it is to be kept.
    """
    digest = digest_of(people) if metre is None else digest_of(people, metre)
    encoded = signatures.encode([*signatures_of_tracks(raw_xyz), *signatures_of_tracks(people)])
    facts = {"metre": metre, FRAMES_FACT: frame_signatures_of_tracks(raw_xyz)}
    return Piece(people.tobytes(), people.shape[1], digest, encoded, facts, len(people))


def decode_people(cache: "OpenCache", piece: Stored) -> np.ndarray:
    """Return the people (people, frames, joints, 3) that `encode_people` has encoded."""
    xyz = np.frombuffer(cache.read(piece), "<f4")
    return xyz.reshape(piece.bodies, piece.frames, -1, 3).copy()


def standard_pieces(tracks: Tracks, layout: Layout, centred: bool = False) -> list[Piece]:
    """Clean and encode a recording from a packed file or from one of PKU-MMD's long videos.

    Only NTU RGB+D and PKU-MMD come in those, and both have phantoms.
    """
    people, _ = standard_people(tracks, layout, centred, phantoms=True)
    return [encode_people(people, tracks.xyz)]


def encode_poses(poses: np.ndarray, raw_xyz: np.ndarray) -> Piece:
    """Return an untrimmed recording's `poses` (frames, bodies, joints, 3) as a piece."""
    encoded = signatures.encode(signatures_of_tracks(raw_xyz))
    facts = {"shape": poses.shape[1:], FRAMES_FACT: frame_signatures_of_tracks(raw_xyz)}
    return Piece(poses.tobytes(), len(poses), digest_of(poses), encoded, facts)


class StoredPoses:
    """The poses that `encode_poses` has encoded. A slice of consecutive frames reads just those."""

    def __init__(self, cache: "OpenCache", piece: Stored) -> None:
        self._cache = cache
        self._piece = piece

    def __getitem__(self, frames: slice) -> np.ndarray:
        piece = self._piece
        start, end, _ = frames.indices(piece.frames)
        frame_bytes = piece.size // piece.frames
        content = self._cache.read(piece, start * frame_bytes, end * frame_bytes)
        return np.frombuffer(content, "<f4").reshape(-1, *piece.facts["shape"])
