"""The error that users see without a traceback."""


class InputError(Exception):
    """A file or a setting is wrong, and the message says which and why."""


class NothingRecorded(InputError):
    """A recording is whole, and nobody is in it. Data sets have these, so they stop nothing."""
