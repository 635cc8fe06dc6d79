"""The kinds of bad input that the application has to tell apart."""

from datamodules.errors import InputError

MAX_MESSAGE_LENGTH = 300


class DamagedError(InputError):
    """A stored file is no longer as it was written."""


class AllRanksError(InputError):
    """An error that every rank raises, so that only the first rank needs to report it."""


def one_line(error: BaseException) -> str:
    """Return a library's error as one short line."""
    text = " ".join(str(error).split())
    if len(text) > MAX_MESSAGE_LENGTH:
        return text[: MAX_MESSAGE_LENGTH - 3] + "..."
    return text
