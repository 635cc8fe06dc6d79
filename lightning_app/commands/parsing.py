"""What a command declares, and the flags that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lightning_app.config.sources import FlagParser, file_sources, flag_source

SETTINGS_HELP = (
    "It also takes any setting as a flag, such as --data.root DIR or --trainer.max_epochs 10. "
    "`motion-pde fit --config NAME --settings` explains them all."
)


class Command(NamedTuple):
    """One `motion-pde` command.

    Its module imports PyTorch only inside `run`, so that `--help` is instant.

    Attributes:
        summary: What the command does, for `--help`.
        add_flags: Adds the command's own arguments to its parser.
        run: Takes the parsed options, and returns the exit status.
        settings_help: Which settings the command takes as flags. With None it takes none.
    """

    name: str
    summary: str
    add_flags: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], int]
    settings_help: str | None = None

    def parse(self, words: Sequence[str]) -> Namespace:
        """Parse the words after the command's name.

        Returns:
            The command's own options, and beside them `json`, `imports`, `config` (the names of
            the config files), `flags` (the settings as they were typed) and `sources` (those files
            and flags as ranked sources).
        """
        parser = FlagParser(
            prog=f"motion-pde {self.name}", description=self.summary, epilog=self.settings_help
        )
        self.add_flags(parser)
        parser.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="FILE",
            help="a .py file or a module with a reader, a backbone or a loss; may be repeated",
        )
        parser.add_argument(
            "--json", action="store_true", help="print only JSON on standard output"
        )
        parser.set_defaults(config=[], flags=())

        options = (parser.parse_with_settings if self.settings_help else parser.parse_args)(words)
        options.sources = [*file_sources(options.config), flag_source(options.flags)]
        return options


def add_checkpoint_flag(
    parser: ArgumentParser,
    help: str = "a checkpoint, such as runs/NAME/last.ckpt, or msr for the shipped depth model",
) -> None:
    parser.add_argument("--ckpt_path", required=True, metavar="FILE", help=help)


def add_config_flag(
    parser: ArgumentParser,
    help: str = "a config's path, or a shipped name such as skeleton-folder.yaml, "
    "depth-folder.yaml or msr.yaml; may be repeated, and a later config wins",
) -> None:
    parser.add_argument("-c", "--config", action="append", metavar="FILE", help=help)


def add_run_flags(parser: ArgumentParser) -> None:
    """Add the flags of every command that trains: `--checkpoint_seconds` and `--wandb`."""
    text = "the longest time between checkpoints within an epoch (default: 300)"
    parser.add_argument("--checkpoint_seconds", type=float, metavar="SECONDS", help=text)
    parser.add_argument("--wandb", action="store_true", help="log to Weights & Biases as well")


def positive_int(text: str) -> int:
    """Parse a flag that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"it must be a whole number from 1, not {text}")
    return int(text)
