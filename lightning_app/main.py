"""The `motion-pde` command: it finds the command to run, and turns errors into short messages."""

import logging
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from datamodules import plugins
from datamodules.errors import InputError, explain
from lightning_app.commands import cache, data, report, study, train, use
from lightning_app.commands.parsing import Command
from lightning_app.config.sources import FlagParser
from lightning_app.memory import tune_memory
from lightning_app.signals import Stopped
from lightning_app.terminal import PrintableFormatter, printable

COMMANDS = {
    command.name: command
    for module in (train, data, cache, use, study, report)
    for command in module.COMMANDS
}

# Lightning's advice on matters that are decided on purpose here.
UNHELPFUL_WARNINGS = (
    r".*does not have many workers",
    r".*is smaller than the logging interval",
    r".*module\(s\) in eval mode",
    r".*LeafSpec",
    r"Total length of .* is zero",
    r".*your dataloader is not resumable",
    r"Consider setting `persistent_workers",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        command = _chosen_command(words[:1])
        options = command.parse(words[1:])
        with warnings.catch_warnings():
            _set_up_messages()
            plugins.forget()
            plugins.allow(options.imports)
            return command.run(options)
    except (InputError, OSError) as error:
        print(printable(f"error: {explain(error)}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Stopped as stop:
        return 128 + stop.number


def run() -> NoReturn:
    """The console script. Only this tunes the process: an import or a call of `main` does not."""
    tune_memory()
    sys.exit(main())


def _chosen_command(first_word: list[str]) -> Command:
    """Return the command of this name. `--help` and `--version` answer and exit instead."""
    parser = FlagParser(
        prog="motion-pde",
        description="Learn human actions from depth video, point clouds and skeletons.",
        epilog="`motion-pde COMMAND --help` explains a command. To begin, see docs/first-run.md.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('motion-pde')}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command in COMMANDS.values():
        choices.add_parser(command.name, help=command.summary)
    return COMMANDS[parser.parse_args(first_word).command]


def _set_up_messages() -> None:
    """Send progress to standard error, and hide Lightning's unhelpful warnings."""
    for name in ("lightning_app", "datamodules"):
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(PrintableFormatter())
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)

    for message in UNHELPFUL_WARNINGS:
        warnings.filterwarnings("ignore", message)
