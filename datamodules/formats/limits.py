"""Size limits for every format. Readers check them on headers, before they allocate anything."""

from datamodules.errors import InputError

MAX_FRAMES = 3000  # of a trimmed recording, which is held in memory whole
MAX_LONG_FRAMES = 1_000_000  # of an untrimmed recording
MAX_BYTES = 2**30  # of a file or an array that is read whole
MAX_LONG_BYTES = 2**40  # of a file that is read a frame at a time
MAX_JOINTS = 256


def require_byte_count(size: int, limit: int = MAX_BYTES) -> None:
    """Refuse a file or an array of more than `limit` bytes."""
    if size > limit:
        raise InputError(f"it claims {size:,} bytes, and the limit is {limit:,}")


def require_frame_count(frames: int, limit: int = MAX_FRAMES) -> None:
    """Refuse a recording that has no frames, or more than `limit`."""
    if frames > limit:
        raise InputError(f"it claims {frames:,} frames, and the limit is {limit:,}")
    if frames <= 0:
        raise InputError("it has no frames")
