"""The commands and their own flags. Settings are parsed by `configuration`."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from datamodules.errors import InputError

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
MODES = ("denoise", "vary", "complete", "repair")
EPILOGS = {"predict": SENSOR, "embed": SENSOR, "generate": None, "report": None}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")


def make_parser() -> Parser:
    parser = Parser("motion-pde", description="Learn human actions from 3D recordings.")
    parser.add_argument("--version", action="version", version=version("motion-pde"))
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
        text = "a .py file or a module with a reader, a backbone or a loss; may be repeated"
        add("--import", dest="imports", action="append", metavar="FILE", help=text)
        add("--json", action="store_true", help="print only JSON on standard output")
    return parser


def add_generation_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("recording", metavar="RECORDING", help="a file of one skeleton recording")
    add("--mode", choices=MODES, action="append", help="may be repeated (default: all four)")
    add("--out", type=Path, metavar="DIR", help="default: generated/ and the recording's name")
    add("--level", type=float, default=0.3, help="denoise: the noise, from 0 to 1 (default: 0.3)")
    text = "complete: the tokens to hide (default: random, at the model's mask ratio)"
    add("--hide", choices=("random", "middle", "end", "arm"), default="random", help=text)
    text = "repair: damage the recording first (default: none)"
    add("--corruption", choices=("none", "noise", "arm"), default="none", help=text)
    text = "vary and complete (default: ddim)"
    add("--sampler", choices=("ddim", "ancestral"), default="ddim", help=text)
    add("--hops", type=int, default=50, help="steps that the sampler takes (default: 50)")


def add_table_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("table", metavar="TABLE", help="a shipped name, such as table2, or a description's path")
    add("--recipe", default="default", help="default, paper (the authors'), or for table2, best")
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
