"""The `motion-pde` command. PyTorch is imported only once a command is about to need it."""

import argparse
import ctypes
import logging
import os
import platform
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from datamodules.errors import InputError, explain
from lightning_app.signals import Stopped

COMMANDS = {
    "fit": "build the cache if needed, train, score once and write the run folder",
    "chain": "fit one stage after another, each from the weights of the one before",
    "validate": "score a checkpoint on the validation subjects",
    "test": "score a checkpoint on the test subjects",
    "prepare": "build the cache, list and check the recordings, and draw what the model will see",
    "predict": "label raw recordings",
    "embed": "write one feature row for each raw recording",
    "generate": "denoise, vary, complete or repair a skeleton recording, as arrays and pictures",
    "reproduce": "run a table of a paper, and write it beside the published figures",
    "sweep": "run a W&B sweep file on this machine, with no account, and rank the trials",
    "report": "write one self-contained page about a run, a sweep or a folder of tables",
}
SETTINGS = (
    "It also takes --seed_everything, --data.*, --model.* and Lightning's --trainer.*. "
    "`motion-pde fit --settings` lists them."
)
SENSOR = (
    "Another sensor is described by --data.dataset.camera.*, .unit, .up, .depth_range and .box."
)
EPILOGS = {"predict": SENSOR, "embed": SENSOR, "generate": None, "report": None}
MODULES = {"validate": "score", "test": "score", "embed": "predict"}
# Lightning's advice on matters that are decided on purpose here.
UNHELPFUL = (
    r".*does not have many workers",
    r".*is smaller than the logging interval",
    r".*module\(s\) in eval mode",
    r".*LeafSpec",
    r"Total length of .* is zero",
    r".*recommended to use .*sync_dist=True",
    r".*your dataloader is not resumable",
    r"Consider setting `persistent_workers",
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")


def make_parser() -> Parser:
    parser = Parser("motion-pde", description="Learn human actions from 3D recordings.")
    parser.add_argument("--version", action="version", version=version("motion-pde"))
    parser.set_defaults(imports=None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        epilog = EPILOGS.get(name, SETTINGS)
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        add = command.add_argument
        if name == "chain":
            add("stages", nargs="+", metavar="STAGE.yaml", help="directly after `chain`, in order")
        if name in ("validate", "test", "predict", "embed", "generate"):
            text = "the checkpoint, or msr for the shipped model"
            add("--ckpt_path", type=Path, required=True, metavar="FILE", help=text)
        if name == "embed":
            add("--out", type=Path, required=True, metavar="OUT.npz", help="paths and features")
        if name == "prepare":
            add("--sheet", type=Path, metavar="OUT.png", help="default: in the cache's folder")
        if name in ("predict", "embed"):
            text = "a raw file, a folder of frames, or a folder or a zip of recordings"
            add("recordings", nargs="+", metavar="RECORDING", help=text)
            text = "a data config whose sensor recorded them"
            add("-c", "--config", action="append", default=[], metavar="FILE", help=text)
        elif name == "generate":
            add_generation_options(command)
        elif name == "report":
            add("folder", type=Path, metavar="DIR", help="report.html and figures/ go into it")
            text = "of the figures (default: pdf)"
            add("--format", choices=("pdf", "svg"), default="pdf", help=text)
        elif name == "reproduce":
            add_table_options(command)
        elif name == "sweep":
            add("file", metavar="FILE", help="a path or a shipped name, such as sweep-msr.yaml")
            add("--run_dir", type=Path, metavar="DIR", help="default: runs/ and the file's name")
            text = 'validation subjects to average over, such as "[1,2]" "[4,5]"'
            add("--folds", nargs="+", metavar="SUBJECTS", help=text)
        else:
            text = "a path or a shipped name, such as msr.yaml; later ones win"
            add("-c", "--config", action="append", default=[], metavar="FILE", help=text)
        if name in ("fit", "chain"):
            text = "the run folder, continued if unfinished (default: a new one under runs/)"
            add("--run_dir", type=Path, metavar="DIR", help=text)
            text = "the longest time between checkpoints within an epoch (default: 300)"
            add("--checkpoint_seconds", type=float, default=300, metavar="SECONDS", help=text)
            add("--wait", action="store_true", help="wait if another run has the run folder")
            add("--wandb", action="store_true", help="log to Weights & Biases as well")
        if name in ("reproduce", "sweep"):
            add("--jobs", type=positive, help="runs at a time (default: one for each GPU, or core)")
        if name in ("validate", "test"):
            add("--run_dir", type=Path, metavar="DIR", help="where to write result.json")
        if name == "fit":
            add("--print_config", action="store_true", help="print the whole config and stop")
            add("--settings", action="store_true", help="describe every setting and stop")
        if name not in ("prepare", "generate"):
            text = "a .py file or a module that defines a backbone; may be repeated"
            add("--import", dest="imports", action="append", metavar="FILE", help=text)
        add("--json", action="store_true", help="print only JSON on standard output")
    return parser


def add_generation_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("recording", metavar="RECORDING", help="a file of one skeleton recording")
    modes = ("denoise", "vary", "complete", "repair")
    add("--mode", choices=modes, action="append", help="may be repeated (default: all four)")
    add("--out", type=Path, metavar="DIR", help="default: generated/ and the recording's name")
    add("--level", type=float, default=0.3, help="denoise: the noise, from 0 to 1 (default: 0.3)")
    text = "complete: the tokens to hide (default: random, at the model's mask ratio)"
    add("--hide", choices=("random", "middle", "end", "arm"), default="random", help=text)
    text = "repair: damage the recording first (default: none)"
    add("--corrupt", choices=("none", "noise", "arm"), default="none", help=text)
    text = "vary and complete (default: ddim)"
    add("--sampler", choices=("ddim", "ancestral"), default="ddim", help=text)
    add("--hops", type=int, default=50, help="steps that the sampler takes (default: 50)")


def add_table_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("table", metavar="TABLE", help="a shipped name, such as table2, or a description's path")
    add("--recipe", default="default", help="default, or paper: the authors' protocol")
    add("--seeds", type=int, nargs="+", metavar="SEED", help="default: the recipe's")
    add("--columns", nargs="+", metavar="NAME", help="such as the frames of table2 (default: all)")
    add("--out", type=Path, metavar="DIR", help="default: runs/tables-RECIPE")
    add("--parts", type=positive, default=1, help="divide the runs among so many array tasks")
    add("--part", type=int, default=0, help="the part to run here, from 0")
    add("--dry_run", action="store_true", help="say what would run, and for how long")
    add("--collect", action="store_true", help="run nothing, and write what has finished")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        options, flags = make_parser().parse_known_args(arguments)
        module = MODULES.get(options.command, options.command)
        command = import_module(f"lightning_app.commands.{module}")
        with warnings.catch_warnings():
            set_up_messages()
            import_module("lightning_app.backbones").allow(options.imports or [])
            return command.run(options, flags)
    except (InputError, OSError) as error:
        print(f"error: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Stopped as stop:
        return 128 + stop.number


def set_up_messages() -> None:
    """Progress goes to standard error, without Lightning's banners."""
    for name in ("lightning_app", "datamodules"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
        logger.setLevel(logging.INFO)
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in UNHELPFUL:
        warnings.filterwarnings("ignore", message)


def tune_memory() -> None:
    """Stop glibc from returning each step's tensors to the system, only to fault them in again.

    oneDNN remembers a thousand shapes, and packed rows bring new ones at every step. Scattered over
    a heap that is never returned, they would pin gigabytes.
    """
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "1")
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)


def run() -> NoReturn:
    """The console script. Only it may tune the process: an import or a call of `main` does not."""
    tune_memory()
    sys.exit(main())
