"""`motion-pde predict`."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from datamodules.clips import Clips
from datamodules.errors import InputError
from datamodules.formats import read_video
from datamodules.sources import file_source
from datamodules.video import Video
from lightning_app.checkpoints import load_model, read_checkpoint
from lightning_app.configuration import resolve
from lightning_app.runs import make_task
from lightning_app.tasks import Finetune


def run(options: Namespace, flags: Sequence[str]) -> int:
    checkpoint = read_checkpoint(options.ckpt_path)
    config = resolve([checkpoint.layer()], flags)
    task = make_task(config).eval()
    if not isinstance(task, Finetune):
        raise InputError(f"{checkpoint.path} is only pretrained. Finetune or probe it first")
    load_model(task, checkpoint)
    dataset, status = config.data.dataset, 0
    for name in options.recordings:
        try:
            video = read_video(file_source(Path(), name), dataset.camera)
            probabilities = vote(task, config.data.clips, video)
        except InputError as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            status = 1
            continue
        label, probability = (
            dataset.classes[int(probabilities.argmax())],
            float(probabilities.max()),
        )
        if options.json:
            print(
                json.dumps({"path": name, "label": label, "probability": probability}), flush=True
            )
        else:
            print(f"{name}: {label} ({probability:.1%})", flush=True)
    return status


@torch.inference_mode()
def vote(task: Finetune, clips: Clips, video: Video) -> Tensor:
    """The mean probabilities (classes,) over every window of a recording."""
    groups = (
        clips.scoring_frames(video, group) for group in clips.window_groups(len(video.counts))
    )
    probabilities = torch.cat([task.describe_windows(*group) for group in groups]).mean(0)
    if not probabilities.isfinite().all():
        raise InputError("the model's outputs are not finite")
    return probabilities
