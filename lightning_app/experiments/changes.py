"""What a user's flags do to a table: which runs they reach, and how the table says so."""

from collections.abc import Sequence
from typing import NamedTuple

from lightning_app.arguments import Parser
from lightning_app.configuration import read_layer, section
from lightning_app.flags import without
from lightning_app.storage.recipes import INCIDENTAL

HARMLESS = (*INCIDENTAL, "import", "wandb", "checkpoint_seconds")


class Changes(NamedTuple):
    flags: Sequence[str]

    def reaching(self, own: Sequence[str]) -> list[str]:
        """The flags for a run whose `own` arguments make it what its row says that it is."""
        fixed, flags = {name_of(word) for word in own if word.startswith("--")}, [*self.flags]
        if _backbone_of(own):
            options, flags = _parser().parse_known_args(flags)
            kept = [f"--config={name}" for name in options.config if not _backbone_of(["-c", name])]
            flags = [*without(flags, lambda flag: flag.startswith("--model.backbone")), *kept]
        return without(flags, lambda flag: name_of(flag) in fixed - {"config"})

    def method(self, name: str, own: Sequence[str]) -> str:
        """A row's name, given that the user may have put another backbone in."""
        if not (backbone := _backbone_of(self.reaching(own))):
            return name
        kind = backbone.rpartition(".")[2]
        return (
            name.replace("Motion PointNet", kind)
            if "Motion PointNet" in name
            else f"{name} ({kind})"
        )

    def sentences(self, harmless: Sequence[str] = HARMLESS) -> list[str]:
        changed = without(self.flags, lambda flag: name_of(flag) in harmless)
        return [f"The recipe was changed by: {' '.join(changed)}."] if changed else []


def name_of(flag: str) -> str:
    return flag.partition("=")[0].removeprefix("--")


def _parser() -> Parser:
    parser = Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--model.backbone", dest="backbone")
    return parser


def _backbone_of(arguments: Sequence[str]) -> str | None:
    options, _ = _parser().parse_known_args(arguments)
    named = [section(*read_layer(name), "model").get("backbone") for name in options.config]
    return next(filter(None, [options.backbone, *reversed(named)]), None)
