"""The error that users see without a traceback."""


class InputError(Exception):
    """A file or a setting is wrong, and the message says which and why."""


class NothingRecorded(InputError):
    """A recording is whole, and nobody is in it. Data sets have these, so they stop nothing."""


def explain(error: InputError | OSError) -> str:
    """What to tell the user."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
