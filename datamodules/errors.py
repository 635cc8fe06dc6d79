"""The error that users see without a traceback."""


class InputError(Exception):
    """A file or a setting is wrong, and the message says which and why."""
