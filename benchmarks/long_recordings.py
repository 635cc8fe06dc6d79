"""Time and memory at 6 and 60 minutes: `PYTHONPATH=.:tests python benchmarks/long_recordings.py`.

Each command is a process of its own, on one thread. The recordings are generated, at 15 frames a
second for depth and 30 for skeletons. An hour of depth takes 2 GB of disk.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from skeletons import person

from datamodules.demo import perform


def cost(*arguments: object) -> dict[str, int]:
    """Run a `motion-pde` command, and return its processor time and its peak memory."""
    command = [sys.executable, "-m", "lightning_app", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return {
        "processor seconds": round(usage.ru_utime + usage.ru_stime),
        "MB": usage.ru_maxrss // 1000,
    }


def write(root: Path, act: Callable[[int, int], np.ndarray], rate: int, minutes: int) -> None:
    """Write a long recording to train on and a short one to score, with an action every 10 s."""
    root.mkdir()
    rows = ["path,label,split,start,end"]
    for subject, (name, count) in enumerate([("train", 6 * minutes), ("test", 2)], 1):
        moves = [act(action, subject) for action in (1, 3)]
        with (root / f"{name}.npy").open("wb") as file:
            shape, kind = (10 * rate * count, *moves[0].shape[1:]), moves[0].dtype.str
            header = {"descr": kind, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for turn in range(count):
                move, start = moves[turn % 2], 10 * rate * turn
                rows.append(f"{name}.npy,{turn % 2},{name},{start},{start + len(move)}")
                file.write(move.tobytes() + move[-1:].repeat(10 * rate - len(move), 0).tobytes())
    (root / "labels.csv").write_text("\n".join(rows))


if __name__ == "__main__":
    kinds = {
        "skeleton": (lambda action, subject: person(action, subject, 45), 30),
        "depth": (lambda action, subject: perform(action, subject, 1)[:, ::2, ::2], 15),
    }
    for kind in sys.argv[1:] or kinds:
        act, rate = kinds[kind]
        for minutes in (6, 60):
            with tempfile.TemporaryDirectory() as scratch:
                root, run = Path(scratch, "own"), Path(scratch, "run")
                write(root, act, rate, minutes)
                data = ["-c", f"{kind}-folder.yaml", "-c", "detect.yaml", "--data.root", root]
                data += ["--data.cache_dir", scratch, "--data.dataset.frame_rate", rate]
                model = run / "last.ckpt" if kind == "skeleton" else "msr"
                costs = {
                    "prepare": cost("prepare", *data),
                    "an epoch": cost("fit", *data, "--trainer.max_epochs=1", "--run_dir", run),
                    "detect": cost("detect", "--ckpt_path", model, root / "train.npy"),
                }
                print(json.dumps({"kind": kind, "minutes": minutes, **costs}), flush=True)
