"""Time the Triton kernels beside their plain twins, in milliseconds a clip, loading left out.

The point clouds are generated figures, of 24 x 2,048 points. `--device cpu` tries the script out.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from lightning.pytorch.utilities import move_data_to_device
from tasks import task_and_data
from timing import milliseconds

from datamodules.batches import Batch
from datamodules.demo import write_demo
from datamodules.local_batch import LocalBatch
from lightning_app.run.result import environment
from lightning_app.tasks.task import Task

KERNELS = ("auto", "plain")


def task_for(device: torch.device, configs: str, *flags: str) -> Task:
    return task_and_data(configs, *flags)[0].to(device)


def figures(clips: int) -> Batch:
    with tempfile.TemporaryDirectory() as scratch:
        write_demo(root := Path(scratch, "demo.zip"))
        flags = [f"--data.root={root}", f"--data.cache_dir={scratch}", f"--data.batch_size={clips}"]
        return next(iter(task_and_data("msr.yaml", *flags)[1].train_dataloader()))


def skeletons(clips: int) -> Batch:
    bodies, labels = torch.randn(clips, 120, 25, 3), torch.arange(clips) % 60
    return {"clips": bodies, "labels": labels, "local": LocalBatch(0, clips, clips)}


def training_step(task: Task, batch: Batch, repeats: int) -> float:
    """Forward in bfloat16, backward and the fused optimiser."""
    optimiser = torch.optim.AdamW(task.parameters(), 1e-4, fused=True)

    def step() -> None:
        with torch.autocast(task.device.type, torch.bfloat16):
            loss = task.losses(batch)["loss"]
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return milliseconds(step, len(batch["labels"]), repeats)


@torch.inference_mode()
def inference(task: Task, clips: torch.Tensor, repeats: int) -> float:
    """In float32, as scoring is. Each clip is encoded by itself, with no frames shared."""
    task.eval()
    return milliseconds(lambda: task(clips), len(clips), repeats)


def measure(device: torch.device, clips: int, repeats: int) -> dict[str, object]:
    points, bodies = move_data_to_device((figures(clips), skeletons(4 * clips)), device)

    def twins(configs: str) -> dict[str, Task]:
        return {k: task_for(device, configs, f"--model.encoder.kernels={k}") for k in KERNELS}

    steps = {}
    for configs in ("msr.yaml finetune.yaml", "msr.yaml", "ntu60.yaml"):
        times = {k: training_step(task, points, repeats) for k, task in twins(configs).items()}
        steps[configs] = times | {"speed-up": round(times["plain"] / times["auto"], 2)}
    learner = task_for(device, "ntu60-skeleton.yaml", "--model.idempotency_start=0")
    return {
        "clips in a batch": {"points": len(points["labels"]), "skeletons": len(bodies["labels"])},
        "training step": steps | {"ntu60-skeleton.yaml": training_step(learner, bodies, repeats)},
        "inference": {
            k: inference(t, points["clips"], repeats) for k, t in twins("msr.yaml").items()
        },
        **environment(device),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--clips", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=30)
    options = parser.parse_args()
    print(json.dumps(measure(options.device, options.clips, options.repeats), indent=2))
