"""The arguments of `fit` or `chain`, as a user, a table or a sweep file writes them."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from datamodules.errors import InputError
from lightning_app.config.flags import FlagParser
from lightning_app.config.sources import Rank, SettingSource, flag_source

Flag = tuple[str, str]  # a setting's dotted key, and the text of its value

SEED, VAL_SUBJECTS = "seed_everything", "data.val_subjects"  # what seeds and folds vary


@dataclass(frozen=True)
class Arguments:
    """One command line, sorted by what its words are for.

    Attributes:
        stages: The stage files of a chain. A `fit` has none.
        configs: The names of the config files.
        flags: The settings that are given as flags.
        imports: The files and modules that are given to `--import`.
        process_flags: The flags that are no settings, and that a run's process gets as they are.
    """

    stages: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()
    imports: tuple[str, ...] = ()
    process_flags: tuple[str, ...] = ()

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        """Return the arguments among the parsed options of a command that trains."""
        process_flags = []
        if options.wandb:
            process_flags.append("--wandb")
        if options.checkpoint_seconds is not None:
            process_flags.append(f"--checkpoint_seconds={options.checkpoint_seconds}")

        return cls(
            stages=tuple(getattr(options, "stages", ())),
            configs=tuple(options.config),
            flags=tuple(options.flags),
            imports=tuple(options.imports),
            process_flags=tuple(process_flags),
        )

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        """Return the arguments of a command line that begins with `fit` or `chain`."""
        command, *rest = words
        parser = FlagParser(prog=f"motion-pde {command}", add_help=False)
        if command == "chain":
            parser.add_argument("stages", nargs="+", metavar="STAGE.yaml")
        parser.add_argument("-c", "--config", action="append", default=[])
        parser.add_argument("--import", dest="imports", action="append", default=[])
        parser.add_argument("--checkpoint_seconds", type=float)
        for switch in ("--wandb", "--wait", "--json"):
            parser.add_argument(switch, action="store_true")

        arguments = cls.from_options(parser.parse_with_settings(rest))
        if "run_dir" in arguments.keys:
            raise InputError("--run_dir: each run of a table or a sweep gets a folder of its own")
        return arguments

    @property
    def keys(self) -> set[str]:
        """The dotted keys of the flags."""
        return {key for key, _ in self.flags}


def named_flags(name: str, flags: Sequence[Flag], rank: Rank) -> SettingSource:
    """Return the source of some flags that are not on the user's own command line."""
    return replace(flag_source(flags, rank), name=name)
