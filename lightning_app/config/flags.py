"""Parsing a command line on which any flag that the command lacks may be a setting."""

from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from datamodules.errors import InputError


class FlagParser(ArgumentParser):
    """A parser that takes no abbreviations, and raises `InputError` in place of exiting."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")

    def parse_with_settings(self, words: Sequence[str]) -> Namespace:
        """Parse a command line, and collect each unknown flag as a pair of key and text in `flags`.

        Which settings exist depends on the stage, so their keys are checked later.
        """
        for flag in {word.partition("=")[0] for word in words if word.startswith("--")} - {"--"}:
            with suppress(ArgumentError):  # the command has this flag itself
                count = None if "." in flag else "?"
                self.add_argument(flag, action=_Collect, dest="flags", nargs=count, help=SUPPRESS)
        self.set_defaults(flags=())
        return self.parse_args(words)


class _Collect(Action):
    def __call__(self, parser: Any, options: Any, text: Any, flag: str | None = None) -> None:
        options.flags = (*options.flags, (str(flag).removeprefix("--"), text or ""))
