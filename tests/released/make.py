"""Store what this release writes: `python tests/released/make.py FOLDER`.

Run it when what a release stores has changed, and keep the earlier folders as they are.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import torch
from own import depth_of, write_own
from recordings import write_msr
from skeletons import person, write_set

import lightning_app
from lightning_app.main import main

COMMON = ["--data.cache_dir=cache", "--trainer.precision=32-true"]  # which every processor has
SHORT = [*COMMON, "--data.batch_size=4", "--trainer.max_epochs=3"]
SMALL_POINTS = [
    "--data.frames=4",
    "--data.points=64",
    "--model.encoder={centres: [8, 4], radii: [0.3, 0.6], neighbours: [8, 4]}",
    "--model.encoder.widths=[[8], [8, 16]]",
    "--model.lr=0.02",
]
POINTS = ["-c", "msr.yaml", "--data.root=depth", *SMALL_POINTS, "--model.solver_heads=2"]
SKELETONS = ["-c", "utd-skeleton.yaml", "--data.root=skeletons", "--data.frames=8"]
SKELETONS += ["--model.encoder={width: 8, depth: 1, heads: 2}", "--model.readout=time"]
CUSTOM_SKELETONS = [
    "-c",
    "skeleton-folder.yaml",
    "--data.frames=8",
    "--model.backbone_args.width=8",
]
COST_TABLE = "{title: Cost, columns: [size], measures: [parameters], models: {ours: -c msr.yaml}}"
SCORE_TABLE = """
title: Scores
runs:
  small: >-
    -c utd-skeleton.yaml -c finetune.yaml --data.root=skeletons --data.frames=8
    --model.backbone_args.width=8 --data.batch_size=4 --trainer.max_epochs=3 --data.cache_dir=cache
rows: {Small: [small]}
"""
TASKS = {
    "points": "PointClassifier",
    "cut": "PointClassifier",
    "point-detector": "PointDetector",
    "skeleton/1-pretrain": "IdempotentPretraining",
    "skeleton/2-probe": "SkeletonProbe",
    "custom": "SkeletonClassifier",
    "skeleton-detector": "SkeletonDetector",
}
KEPT = ["cache", "table", "scores", "repeats", *{run.split("/")[0] for run in TASKS}]
KEPT += ["scores.yaml", "outputs.json", "inputs.npz", "cut-continued.csv"]


def write_untrimmed(root, perform):
    """Three recordings of four actions, each of which is `perform(action, subject)`: 12 frames."""
    root.mkdir()
    rows = ["path,label,subject,split,start,end"]
    for subject, split in enumerate(("train", "train", "test"), 1):
        parts = []
        for start, action in zip((8, 28, 48, 68), (1, 2, 1, 2), strict=True):
            frames = perform(action, subject)
            parts += [frames[:1].repeat(8, 0), frames]
            rows.append(f"{subject}.npy,action {action},{subject},{split},{start},{start + 12}")
        np.save(root / f"{subject}.npy", np.concatenate(parts))
    (root / "labels.csv").write_text("\n".join(rows))


def write_recordings():
    write_msr(Path("depth"), subjects=(1, 2, 6))
    write_set(Path("skeletons"), "a{}_s{}_t1_skeleton.mat", subjects=(1, 2, 3))
    write_own(Path("custom-skeletons"), "skeleton")
    write_untrimmed(Path("long-depth"), lambda *numbers: depth_of(*numbers, frames=12)[:, ::2, ::2])
    write_untrimmed(Path("long-skeletons"), lambda *numbers: person(*numbers, 12))


def run(*arguments):
    assert main(arguments) == 0


def train():
    # The default PDE loss has large heads, so only the unfinished run has it.
    variants = ["--model.pde_loss=paper", "--model.temporal_head=4"]
    run("fit", *POINTS, *SHORT, *variants, "--run_dir=points")
    assert main(["fit", *POINTS, *SHORT, "--trainer.callbacks=spies.Interrupter", "--run_dir=cut"])
    run("chain", "pretrain", "probe", *SKELETONS, *SHORT, "--run_dir=skeleton")
    custom = ["-c", "finetune.yaml", "--data.root=custom-skeletons"]
    run("fit", *CUSTOM_SKELETONS, *custom, *SHORT, "--run_dir=custom")

    detect = ["-c", "detect.yaml", "--data.batch_size=8", *COMMON]
    depth = ["-c", "depth-folder.yaml", "--data.root=long-depth", *SMALL_POINTS]
    run("fit", *depth, *detect, "--trainer.max_epochs=2", "--run_dir=point-detector")
    skeletons = [*CUSTOM_SKELETONS, "--data.root=long-skeletons", "--model.lr=0.02"]
    run("fit", *skeletons, *detect, "--trainer.max_epochs=10", "--run_dir=skeleton-detector")

    # What the unfinished run logs when this release continues it.
    shutil.copytree("cut", "continued")
    run("fit", "-c", "cut/config.yaml", "--trainer.callbacks=null", "--run_dir=continued")
    shutil.copy("continued/metrics.csv", "cut-continued.csv")


def study():
    Path("cost.yaml").write_text(COST_TABLE)
    run("reproduce", "cost.yaml", "--out=table")
    Path("scores.yaml").write_text(SCORE_TABLE)
    run("reproduce", "scores.yaml", "--out=scores")
    folds = ["--folds=each", "--model.vote=logit", "--data.clips_per_recording=2"]
    run("repeat", *POINTS, *SHORT, *folds, "--model.pde_loss=paper", "--run_dir=repeats")


def record_outputs():
    """Save random clips for each network, and a long recording, with what is computed of them."""
    rng = np.random.default_rng(0)
    inputs, networks = {}, {}
    for name, task_name in TASKS.items():
        task = getattr(lightning_app, task_name).load_from_checkpoint(f"{name}/last.ckpt").eval()
        inputs[name] = rng.uniform(-0.5, 0.5, (2, *task.clip_shape, 3)).astype(np.float32)
        with torch.no_grad():
            output = task(torch.from_numpy(inputs[name]))
        networks[name] = {"task": task_name, "output": output.tolist()}

    inputs["session"] = np.load("long-skeletons/3.npy").astype(np.float32)
    found = lightning_app.Model.load("skeleton-detector/last.ckpt").detect(inputs["session"])
    actions = [[each.label, each.start, each.end, each.probability] for each in found]
    assert actions

    np.savez_compressed("inputs.npz", **inputs)
    Path("outputs.json").write_text(json.dumps({"networks": networks, "actions": actions}) + "\n")


def store(target):
    write_recordings()
    train()
    study()
    record_outputs()

    target.mkdir()
    for name in KEPT:
        if Path(name).is_dir():
            ignored = shutil.ignore_patterns(".*", "*.log", "*.pdf")
            shutil.copytree(name, target / name, ignore=ignored)
        else:
            shutil.copy(name, target)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        store(folder)
