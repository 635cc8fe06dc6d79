"""Score real recordings as they are and mirrored: `python benchmarks/mirror.py DATASET FOLDER`.

It trains the folder config on a built-in data set's raw files, with and without mirroring. First it
makes mirror pairs: of some actions, every second take is mirrored and becomes a class of its own.
With `--checkpoint`, it only scores that model, on the data set's own classes.
"""

import csv
import re
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat, savemat

from datamodules.description import built_in
from lightning_app import Model
from lightning_app.main import main as motion_pde
from lightning_app.memory import tune_memory

MODALITIES = {"utd-skeleton": "skeleton", "utd": "point_cloud", "msr": "point_cloud"}
# UTD-MHAD's joints are the trunk, the left and the right arm, and the left and the right leg.
OPPOSITE_JOINTS = np.arange(20).reshape(5, 4)[[0, 2, 1, 4, 3]].ravel()
OTHER_SIDE = " (other side)"
COLUMNS = ("as recorded", "mirrored", "mirror pairs", "mirror pairs, mirrored")


class Take(NamedTuple):
    """A raw file, and the class that it has here. A class of the `OTHER_SIDE` is made from it."""

    path: Path
    label: str
    subject: int
    is_paired: bool

    def read(self, mirrored: bool = False) -> np.ndarray:
        """Return a skeleton (frames, 20, 3) or depth maps (frames, height, width)."""
        [array] = [value for key, value in loadmat(self.path).items() if not key.startswith("_")]
        frames = np.moveaxis(array, 2, 0)
        if mirrored == self.label.endswith(OTHER_SIDE):
            return frames
        return frames[:, OPPOSITE_JOINTS] * (-1, 1, 1) if len(array) == 20 else frames[..., ::-1]

    @property
    def mirrored_label(self) -> str:
        """The right label for its mirror image."""
        if self.label.endswith(OTHER_SIDE):
            return self.label.removesuffix(OTHER_SIDE)
        return self.label + OTHER_SIDE if self.is_paired else self.label


def list_takes(options: Namespace, dataset: dict) -> list[Take]:
    """Return the .mat files of the chosen actions."""
    takes = []
    for path in sorted(options.folder.rglob("*.mat")):
        match = re.fullmatch(dataset["pattern"], path.stem)
        if not match or (options.actions and int(match["action"]) not in options.actions):
            continue
        action = int(match["action"])
        is_paired = not options.checkpoint and action in options.pairs
        side = OTHER_SIDE if is_paired and int(match["trial"]) % 2 == 0 else ""
        label = dataset["classes"][action - 1] + side
        takes.append(Take(path, label, int(match["subject"]), is_paired))
    return takes


def write_root(root: Path, takes: list[Take], scored_subjects: list[int]) -> None:
    """Write the takes as a user's own recordings. A skeleton's joints have no names."""
    root.mkdir()
    with (root / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "subject", "split"])
        for take in takes:
            frames, name = take.read(), take.path.name
            if frames.shape[2] == 3:
                name = f"{take.path.stem}.npy"
                np.save(root / name, frames)
            else:
                savemat(root / name, {"d_depth": np.moveaxis(frames, 0, 2)}, do_compression=True)
            split = "test" if take.subject in scored_subjects else "train"
            table.writerow([name, take.label, take.subject, split])


def print_scores(name: str, model: Model, takes: list[Take]) -> None:
    """Print a row of the table: how often the model's best class is right."""
    right = defaultdict(list)
    for take in takes:
        for mirrored, label in ((False, take.label), (True, take.mirrored_label)):
            best = model.classes[np.argmax(model.predict(take.read(mirrored)).probabilities)]
            right[COLUMNS[2 * take.is_paired + mirrored]].append(best == label)

    cells = [
        f"{np.mean(each):.1%} ({sum(each)} of {len(each)})" if (each := right[column]) else ""
        for column in COLUMNS
    ]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def train(options: Namespace, root: Path, mirror: str) -> Model:
    """Train the folder config, and return its model."""
    run = root.with_name(f"run-{mirror}")
    is_skeleton = MODALITIES[options.dataset] == "skeleton"
    arguments = [
        *("fit", "--config", "skeleton-folder.yaml" if is_skeleton else "depth-folder.yaml"),
        *("--config", f"{options.stage}.yaml", f"--data.root={root}", f"--data.mirror={mirror}"),
        *(f"--data.cache_dir={root.with_name('cache')}", f"--run_dir={run}", *options.flags),
    ]
    with redirect_stdout(sys.stderr):
        if status := motion_pde(arguments):
            sys.exit(status)
    return Model.load(run / "last.ckpt")


def parse() -> Namespace:
    parser = ArgumentParser(description=__doc__, epilog="Any other flag goes to `fit`.")
    parser.add_argument("dataset", choices=MODALITIES)
    parser.add_argument("folder", type=Path, help="with the data set's .mat files")
    parser.add_argument("--checkpoint", help="score this model, and train none")
    parser.add_argument("--actions", type=int, nargs="+", help="keep only these, counted from 1")
    parser.add_argument("--pairs", type=int, nargs="*", default=[3, 5, 8, 19, 26])
    parser.add_argument("--stage", choices=("finetune", "probe"), default="finetune")
    parser.add_argument("--mirror", nargs="+", default=["false", "true"], help="a run for each")
    parser.add_argument(
        "--val_subjects", type=int, nargs="+", help="score these, not the test ones"
    )
    parser.add_argument("--every", type=int, default=1, help="score every so many recordings")
    options, options.flags = parser.parse_known_args()
    if options.checkpoint and options.flags:
        parser.error(f"with --checkpoint there is no `fit` to take {options.flags[0]}")
    return options


def main() -> None:
    tune_memory()
    options = parse()
    dataset = built_in(options.dataset, MODALITIES[options.dataset])
    subjects = options.val_subjects or dataset["test_subjects"]
    takes = list_takes(options, dataset)
    takes = [take for take in takes if take.subject in subjects + dataset["train_subjects"]]
    scored = [take for take in takes if take.subject in subjects][:: options.every]
    if not scored:
        sys.exit(f"error: {options.folder} has no .mat file of {dataset['name']} to score")

    print("| model |", " | ".join(COLUMNS), "|\n|---|---|---|---|---|", flush=True)
    if options.checkpoint:
        sensor = {key: dataset[key] for key in ("frame_rate", "unit") if key in dataset}
        print_scores(options.checkpoint, Model.load(options.checkpoint, sensor), scored)
        return

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "recordings")
        write_root(root, takes, subjects)
        for mirror in options.mirror:
            print_scores(f"`--data.mirror {mirror}`", train(options, root, mirror), scored)


if __name__ == "__main__":
    main()
