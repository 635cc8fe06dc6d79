"""What `motion-pde review` is worth on real recordings, through the commands that a user runs.

    python benchmarks/review.py flips SOURCE OUT      how many flipped labels it finds
    python benchmarks/review.py labelling SOURCE OUT  its suggestions against random recordings

SOURCE is UTD-MHAD's folder `skeleton` or `depth`, or a zip of skeletons whose labels.csv numbers
the subjects. OUT gets a copy as a user's own data, and the runs. Further flags go to every `fit`.
"""

import argparse
import csv
import json
import re
import statistics
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from lightning_app.main import main, tune_memory

Record = dict[str, Any]

SKELETON = ["--config=skeleton-folder.yaml", "--config=finetune.yaml"]
DEPTH = ["--config=depth-folder.yaml"]
# An epoch's length follows the labels, so both ways of labelling get the same steps instead.
EQUAL_STEPS = ["--trainer.max_epochs=-1", "--trainer.max_steps=1500"]


def command(*words: object) -> Record:
    """Run a `motion-pde` command, and return its answer."""
    with redirect_stdout(StringIO()) as answer:
        status = main([*map(str, words), "--json"])
    if status:
        raise SystemExit(status)
    return json.loads(answer.getvalue())


def read_table(path: Path) -> list[Record]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_labels(root: Path, records: list[Record]) -> None:
    with (root / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)


def lay_out(source: Path, root: Path) -> list[Record]:
    """Put the recordings into `root`, and return their true rows. Odd subjects are trained on."""
    root.mkdir(parents=True, exist_ok=True)
    if source.is_file():
        with ZipFile(source) as archive:
            archive.extractall(root)
        records = read_table(root / "labels.csv")
    else:
        records = []
        for file in sorted(source.glob("*.mat")):
            action, subject, _ = re.findall(r"\d+", file.stem)
            if not (root / file.name).exists():
                (root / file.name).symlink_to(file.absolute())
            records.append({"path": file.name, "label": f"action {action}", "subject": subject})
    return [each | {"split": "train" if int(each["subject"]) % 2 else "test"} for each in records]


def flips(options: argparse.Namespace, fit: list[str], seed: int) -> Record:
    """Give a share of the training recordings another class at random, train, and review."""
    root, rng = options.out / "recordings", np.random.default_rng(seed)
    records = [
        each for each in lay_out(options.source, root) if re.search(options.only, each["path"])
    ]
    classes = sorted({each["label"] for each in records})
    training = [each for each in records if each["split"] == "train"]

    truth = {}
    for index in rng.choice(len(training), int(options.share * len(training)), replace=False):
        record = training[index]
        truth[record["path"]] = record["label"]
        record["label"] = str(rng.choice([name for name in classes if name != record["label"]]))
    write_labels(root, records)

    run, started = options.out / f"flips{seed}", time.process_time()
    command("fit", *fit, "--data.root", root, "--seed_everything", seed, "--run_dir", run)
    trained = time.process_time()
    table = read_table(Path(command("review", run)["table"]))

    doubted = [each for each in table if each["to_do"] == "check the label"]
    found = [each for each in doubted if each["path"] in truth]
    return {
        "labels": len(training),
        "flipped": len(truth),
        "found": len(found),
        "with the true class as the guess": sum(
            f["model_guess"] == truth[f["path"]] for f in found
        ),
        "false alarms": len(doubted) - len(found),
        "processor seconds of fit": round(trained - started),
        "of review": round(time.process_time() - trained),
    }


def labelling(options: argparse.Namespace, fit: list[str], seed: int) -> Record:
    """Train on one label a class, label what `review` suggests or as many at random, and train."""
    root, rng = options.out / "recordings", np.random.default_rng(seed)
    records = lay_out(options.source, root)
    truth = {each["path"]: each["label"] for each in records}

    def accuracy(name: str, table: list[Record]) -> float:
        write_labels(root, table)
        run = ["--seed_everything", seed, "--run_dir", options.out / f"{name}{seed}"]
        return round(
            100 * command("fit", *EQUAL_STEPS, *fit, "--data.root", root, *run)["accuracy"], 1
        )

    labelled = set()
    for index in rng.permutation(len(records)):
        record = records[index]
        if record["split"] == "train" and record["label"] in labelled:
            record["label"] = ""
        elif record["split"] == "train":
            labelled.add(record["label"])
    scores = {"at first": accuracy("first", records)}

    table = read_table(Path(command("review", options.out / f"first{seed}")["table"]))
    suggested = [each["path"] for each in table if each["to_do"] == "label this next"]
    unlabelled = sorted(each["path"] for each in table if not each["label"])
    at_random = rng.choice(unlabelled, len(suggested), replace=False).tolist()

    for name, paths in (("random", at_random), ("suggested", suggested)):
        answers = {path: {"label": truth[path]} for path in paths}
        scores[name] = accuracy(name, [each | answers.get(each["path"], {}) for each in table])
    return scores | {"gain": round(scores["suggested"] - scores["random"], 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("trial", choices=("flips", "labelling"))
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--share", type=float, default=0.1, help="of the labels, for flips")
    parser.add_argument("--only", default="", help="a pattern for the files' names, for flips")
    options, fit_flags = parser.parse_known_args()

    tune_memory()
    trial = flips if options.trial == "flips" else labelling
    configs = DEPTH if options.source.name == "depth" else SKELETON
    outcomes = []
    for seed in options.seeds:
        outcomes.append(trial(options, [*configs, *fit_flags], seed))
        print(f"seed {seed}: {outcomes[-1]}", flush=True)

    if len(outcomes) > 1:
        for key in outcomes[0]:
            values = [outcome[key] for outcome in outcomes]
            print(f"{key}: {statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}")
