"""The error that users see without a traceback."""

from collections.abc import Sequence

IF_MOSTLY_UNSEEN = (
    "The person has probably been hidden, or out of the picture. Cut the recording to the part "
    "that shows them, or use `motion-pde detect`"
)


class InputError(Exception):
    """A file or a setting is wrong, and the message says which and why."""


class NothingRecorded(InputError):
    """A recording is whole, and nobody is in it. Data sets have these, so they stop nothing."""


def explain(error: InputError | OSError) -> str:
    """Return an error's message for the user, with the file's name if the system gave one."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def some(names: Sequence[object], limit: int = 5) -> str:
    """Return the first few of many names and the number of the rest, for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more
