"""The commands and their flags. It imports nothing heavy, so that `--help` is quick."""

import re
from argparse import SUPPRESS, Action
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace
from jsonargparse.typing import PositiveInt

from datamodules.errors import InputError
from lightning_app.errors import one_line

COMMANDS = {
    "fit": "build the cache if needed, train, score once and write the run folder",
    "chain": "fit one stage after another, each from the weights of the one before",
    "validate": "score a checkpoint on the validation subjects",
    "test": "score a checkpoint on the test subjects",
    "prepare": "build the cache, list and check the recordings, and draw what the model will see",
    "cache": "list the caches with their sizes, and delete what is outdated",
    "predict": "label raw recordings",
    "embed": "write one feature row for each raw recording",
    "detect": "find the actions in untrimmed recordings",
    "export": "write a classifier as an ONNX file",
    "generate": "denoise, vary, complete or repair a skeleton recording, as arrays and pictures",
    "reproduce": "run a table of a paper, and write it beside the published figures",
    "sweep": "run a W&B sweep file on this machine, with no account, and rank the trials",
    "repeat": "run one experiment over several seeds or folds of subjects, and pool its scores",
    "report": "write one page about a run, repeats, a sweep or tables, or compare several runs",
}
SETTINGS = (
    "It also takes --seed_everything, --data.*, --model.* and Lightning's --trainer.*. "
    "`motion-pde fit --settings` lists them."
)
SENSOR = (
    "Another sensor is described by --data.dataset.camera.*, .unit, .frame_rate, .axes, .up,"
    " .depth_range, .box, .whole_scene and .columns."
)
EPILOGS = {"predict": SENSOR, "embed": SENSOR, "generate": None, "report": None, "cache": None}
EPILOGS |= {"detect": SENSOR, "export": None}
SECTIONS = ("data", "model", "model.encoder", "trainer")
MODES = ("denoise", "vary", "complete", "repair")


class Override(NamedTuple):
    """A setting from the command line. Its `value` is parsed once the stage is known."""

    key: str
    value: str

    def __str__(self) -> str:
        return f"--{self.key}={self.value}"

    @property
    def model_key(self) -> str:
        """The setting directly under `model` that it reaches into, if any."""
        section, key, *_ = *self.key.split("."), ""
        return key if section == "model" else ""

    @property
    def shapes_encoder(self) -> bool:
        return self.model_key == "encoder" and self.key != "model.encoder.kernels"

    @property
    def names_dataset(self) -> bool:
        return self.key == "data.dataset" and self.value.replace("-", "_").isidentifier()


@dataclass(frozen=True)
class Experiment:
    """What a `fit`, or a `chain` of `stages`, is asked to train."""

    stages: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    overrides: tuple[Override, ...] = ()
    imports: tuple[str, ...] = ()
    wandb: bool = False
    checkpoint_seconds: float | None = None

    @classmethod
    def of(cls, options: Namespace) -> "Experiment":
        lists = (options.get(key) or () for key in ("stages", "config", "overrides", "imports"))
        stages, configs, overrides, imports = map(tuple, lists)
        wandb, seconds = options.get("wandb", False), options.get("checkpoint_seconds")
        return cls(stages, configs, overrides, imports, wandb, seconds)

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Experiment":
        """From a command line that begins with `fit` or `chain`."""
        if (options := parse_command_line(words)[1]).run_dir:
            raise InputError("--run_dir: each run of a table or a sweep gets a folder of its own")
        return cls.of(options)

    @property
    def keys(self) -> set[str]:
        return {override.key for override in self.overrides}

    def __or__(self, later: "Experiment") -> "Experiment":
        """With the settings of `later` laid over its own."""
        seconds = later.checkpoint_seconds
        return Experiment(
            self.stages + later.stages,
            self.configs + later.configs,
            self.overrides + later.overrides,
            self.imports + later.imports,
            self.wandb or later.wandb,
            self.checkpoint_seconds if seconds is None else seconds,
        )

    def setting(self, key: str, value: object) -> "Experiment":
        return replace(self, overrides=(*self.overrides, Override(key, str(value))))

    def refuse_beside(self, options: Namespace) -> None:
        """Refuse a setting that the --seeds or the --folds of these `options` would override."""
        for flag, key in (("seeds", "seed_everything"), ("folds", "data.val_subjects")):
            if options[flag] and key in self.keys:
                raise InputError(f"--{key} is what --{flag} varies")

    def command_line(self) -> list[str]:
        words = ["chain", *self.stages] if self.stages else ["fit"]
        words += [f"--config={name}" for name in self.configs] + [*map(str, self.overrides)]
        words += [f"--import={name}" for name in self.imports] + ["--wandb"] * self.wandb
        seconds = self.checkpoint_seconds
        return words if seconds is None else [*words, f"--checkpoint_seconds={seconds}"]


def parse_command_line(words: Sequence[str]) -> tuple[str, Namespace]:
    """The command and its options. Every flag that is not its own goes into `overrides`."""
    name, program = "".join(words[:1]), "motion-pde"
    try:
        if name not in COMMANDS:
            _main_parser().parse_args(words)  # shows the help or the version, or fails
        parser, program = _command_parser(name), f"motion-pde {name}"
        for flag in {word.partition("=")[0] for word in words if word.startswith("--")} - {"--"}:
            with suppress(ArgumentError):  # the command has this flag itself
                count = None if "." in flag else "?"
                parser.add_argument(
                    flag, action=_Collect, dest="overrides", nargs=count, help=SUPPRESS
                )
        options = parser.parse_args(words[1:])
    except ArgumentError as error:
        cause = re.sub(r"(?<=[:,] )(ckpt_path|out)\b", r"--\1", one_line(error))
        raise InputError(f"{cause}. See {program} --help") from error
    options.overrides = options.get("overrides") or []
    return name, options


class _Collect(Action):
    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        options.overrides = [*(options.overrides or []), *_overrides(str(flag)[2:], value or "")]


def _overrides(key: str, value: str) -> list[Override]:
    """Those of one flag. `wandb agent` writes null as None, and a nested section as a mapping."""
    with suppress(yaml.YAMLError):  # the settings' parser reports it
        section = yaml.compose(value) if key in SECTIONS else None
        if isinstance(section, yaml.MappingNode):
            return [
                each
                for name, node in section.value
                for each in _overrides(f"{key}.{name.value}", _text(node))
            ]
    return [Override(key, "null" if value == "None" else value)]


def _text(node: yaml.Node) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) else yaml.serialize(node)


def _main_parser() -> ArgumentParser:
    about = "Learn human actions from 3D recordings."
    parser = ArgumentParser(
        prog="motion-pde", description=about, version=version("motion-pde"), exit_on_error=False
    )
    commands = parser.add_subcommands()
    for name, summary in COMMANDS.items():
        commands.add_subcommand(name, ArgumentParser(), help=summary)
    return parser


def _command_parser(name: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"motion-pde {name}",
        description=COMMANDS[name],
        epilog=EPILOGS.get(name, SETTINGS),
        allow_abbrev=False,
        print_config=None,
        exit_on_error=False,
    )
    add = parser.add_argument
    if name == "chain":
        add("stages", nargs="+", metavar="STAGE.yaml", help="directly after `chain`, in order")
    if name == "repeat":
        add("stages", nargs="*", metavar="STAGE.yaml", help="those of a chain, if it is one")
    if name in ("validate", "test", "predict", "embed", "detect", "export", "generate"):
        text = "the checkpoint, or msr for the shipped model"
        add("--ckpt_path", required=True, metavar="FILE", help=text)
    if name in ("predict", "embed", "detect"):
        text = "a raw file, a folder of frames, or a folder or a zip of recordings"
        add("recordings", nargs="+", metavar="RECORDING", help=text)
        text = "a data config whose sensor recorded them"
        add("-c", "--config", action="append", metavar="FILE", help=text)
    elif name not in ("generate", "export", "report", "cache"):
        text = "a path or a shipped name, such as msr.yaml; later ones win"
        add("-c", "--config", action="append", metavar="FILE", help=text)
    if name in ("fit", "chain"):
        text = "the run folder, continued if unfinished (default: a new one under runs/)"
        add("--run_dir", metavar="DIR", help=text)
        add("--wait", action="store_true", help="wait if another run has the run folder")
    if name in ("fit", "chain", "reproduce", "sweep", "repeat"):
        text = "the longest time between checkpoints within an epoch, by default 300"
        add("--checkpoint_seconds", type=float, metavar="SECONDS", help=text)
        add("--wandb", action="store_true", help="log to Weights & Biases as well")
    if name in ("sweep", "repeat"):
        add("--seeds", type=int, nargs="+", metavar="SEED", help="to average over")
        text = 'validation subjects to pool, such as "[1,2]" "[4,5]", or each for one at a time'
        add("--folds", nargs="+", metavar="SUBJECTS", help=text)
    if name in ("reproduce", "sweep", "repeat"):
        add("--jobs", type=PositiveInt, help="runs at a time, by default one for each GPU or core")
    _add_own_options(name, add)
    text = "a .py file or a module with a reader, a backbone or a loss; may be repeated"
    add("--import", dest="imports", action="append", metavar="FILE", help=text)
    add("--json", action="store_true", help="print only JSON on standard output")
    return parser


def _add_own_options(name: str, add: Any) -> None:
    match name:
        case "fit":
            add("--print_config", action="store_true", help="print the whole config and stop")
            add("--settings", action="store_true", help="describe every setting and stop")
        case "validate" | "test":
            add("--run_dir", metavar="DIR", help="where to write result.json")
        case "prepare":
            add("--sheet", metavar="OUT.png", help="by default in the cache's folder")
        case "cache":
            text = "by default under the user's cache folder"
            add("--data.cache_dir", "--cache_dir", dest="cache_dir", metavar="DIR", help=text)
            add("--prune", action="store_true", help="delete what is outdated")
        case "predict":
            add("--top", type=PositiveInt, metavar="N", help="give the N likeliest labels")
        case "detect":
            add("--out", metavar="OUT.csv", help="write the actions as a table as well")
            add("--picture", metavar="OUT.png", help="draw their timelines, as .png, .pdf or .svg")
        case "export":
            add("--out", required=True, metavar="OUT.onnx", help="the file to write")
        case "embed":
            add("--out", required=True, metavar="OUT.npz", help="paths and features")
        case "generate":
            add("recording", metavar="RECORDING", help="a file of one skeleton recording")
            text = f"{', '.join(MODES)}; may be repeated, and by default is all"
            add("--mode", action="append", help=text)
            add("--out", metavar="DIR", help="by default generated/ and the recording's name")
            add("--level", type=float, default=0.3, help="denoise: the noise, from 0 to 1")
            text = "complete: the tokens to hide; random is at the model's mask ratio, or else half"
            add("--hide", choices=("random", "middle", "end", "arm"), default="random", help=text)
            text = "repair: damage the recording first"
            add("--corruption", choices=("none", "noise", "arm"), default="none", help=text)
            add(
                "--sampler", choices=("ddim", "ancestral"), default="ddim", help="vary and complete"
            )
            add("--hops", type=int, default=50, help="steps that the sampler takes")
        case "reproduce":
            add("table", metavar="TABLE", help="a shipped name, such as table2, or a file's path")
            add(
                "--recipe",
                default="default",
                help="default, or another of the table's, such as paper",
            )
            add("--seeds", type=int, nargs="+", metavar="SEED", help="by default the recipe's")
            add("--columns", nargs="+", metavar="NAME", help="such as the frames of table2")
            add("--out", metavar="DIR", help="by default runs/tables-RECIPE")
            text = "divide the runs among so many array tasks"
            add("--parts", type=PositiveInt, default=1, help=text)
            add("--part", type=int, default=0, help="the part to run here, from 0")
            add("--dry_run", action="store_true", help="say what would run, and for how long")
            add("--collect", action="store_true", help="run nothing, and write what has finished")
        case "sweep":
            add("file", metavar="FILE", help="a path or a shipped name, such as sweep-msr.yaml")
            add("--run_dir", metavar="DIR", help="by default runs/ and the file's name")
        case "repeat":
            add("--run_dir", metavar="DIR", help="by default a new one under runs/")
        case "report":
            text = "several runs or repeats are compared with the first"
            add("folders", nargs="+", metavar="DIR", help=text)
            text = "for report.html and figures/: by default DIR or, for several, comparison"
            add("--out", metavar="DIR", help=text)
            add("--format", choices=("pdf", "svg"), default="pdf", help="of the figures")
