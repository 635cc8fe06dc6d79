"""Time the CPU kernels beside their plain twins, in milliseconds a clip of 24 x 2,048 points.

Run it on an idle machine. It takes the flags of `motion-pde fit --config msr.yaml`. Without
--data.root it generates its own recordings.
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import fpsample
import torch
from tasks import task_and_data
from timing import milliseconds

from datamodules.demo import write_demo
from lightning_app.memory import tune_memory
from lightning_app.run.result import environment
from motion_pde.ops import cpu, plain


def operations(flags: Sequence[str]) -> dict[str, dict[str, float]]:
    """The first layer's searches."""
    task, data = task_and_data("msr.yaml", *flags)
    clips = next(iter(data.train_dataloader()))["clips"]
    xyz, shape, n = clips.flatten(0, 1), task.settings.encoder, len(clips)
    centres, ball = shape.centres[0], (shape.radii[0], shape.neighbours[0])
    queries = plain.take(xyz, cpu.farthest_points(xyz, centres))

    def each_frame(sample: Callable[..., object], *options: int) -> float:
        return milliseconds(lambda: [sample(f, centres, *options) for f in xyz.numpy()], n)

    return {
        "farthest points": {
            "kernel": milliseconds(lambda: cpu.farthest_points(xyz, centres), n),
            "plain": milliseconds(lambda: plain.farthest_points(xyz, centres), n),
            "fpsample": each_frame(fpsample.fps_sampling),
            "fpsample, bucketed": each_frame(fpsample.bucket_fps_kdline_sampling, 3),
        },
        "ball query": {
            "kernel": milliseconds(lambda: cpu.ball_query(queries, xyz, *ball), n),
            "plain": milliseconds(lambda: plain.ball_query(queries, xyz, *ball), n),
        },
    }


def training_step(
    flags: Sequence[str], stage: str = "finetune.yaml", bfloat16: bool = False
) -> float:
    """Loading, forward, backward and the optimiser."""
    task, data = task_and_data(f"msr.yaml {stage}", *flags)
    loader = data.train_dataloader()
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    optimiser = torch.optim.AdamW(task.parameters(), fused=True)

    def step() -> None:
        batch = next(batches)
        with torch.autocast("cpu", enabled=bfloat16):
            loss = task.losses(batch)["loss"]
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return milliseconds(step, data.settings.clips_per_batch)


def scoring(flags: Sequence[str], shared: bool = True) -> float:
    """Every window of some test recordings, loading left out."""
    task, data = task_and_data("msr.yaml", *flags)
    task, groups = task.eval(), [*itertools.islice(data.test_dataloader(), 4)]

    @torch.inference_mode()
    def score() -> None:
        for group in groups:
            task.network.classify(group if shared else {"clips": group["frames"][group["windows"]]})

    return milliseconds(score, sum(len(group["windows"]) for group in groups))


def measure(flags: Sequence[str]) -> dict[str, object]:
    twin = [*flags, "--model.encoder.kernels=plain"]
    return {
        **operations(flags),
        "supervised step": {
            "kernel": training_step(flags),
            "plain": training_step(twin),
            "kernel, bfloat16": training_step(flags, bfloat16=True),
        },
        "step with the solver": {
            "kernel": training_step(flags, stage=""),
            "kernel, bfloat16": training_step(flags, stage="", bfloat16=True),
        },
        "scoring a window": {
            "kernel": scoring(flags),
            "kernel, each window alone": scoring(flags, shared=False),
            "plain": scoring(twin),
        },
        **environment(torch.device("cpu")),
    }


if __name__ == "__main__":
    tune_memory()  # as the command line does
    with tempfile.TemporaryDirectory() as scratch:
        flags = sys.argv[1:]
        if not any(flag.startswith("--data.root") for flag in flags):
            write_demo(root := Path(scratch, "demo.zip"))
            flags += [f"--data.root={root}", f"--data.cache_dir={scratch}"]
        print(json.dumps(measure(flags), indent=2))
