"""`motion-pde predict`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.sources import file_source
from lightning_app.checkpoints import read_checkpoint
from lightning_app.configuration import resolve
from lightning_app.runs import make_task
from lightning_app.tasks.classify import Finetune
from lightning_app.tasks.encoding import Clips
from lightning_app.weights import load_model


def run(options: Namespace, flags: Sequence[str]) -> int:
    checkpoint = read_checkpoint(options.ckpt_path)
    config = resolve([checkpoint.layer()], flags)
    task = make_task(config).eval()
    if not isinstance(task, Finetune):
        raise InputError(f"{checkpoint.path} is only pretrained. Finetune or probe it first")
    load_model(task, checkpoint, config)
    dataset, status = config.data.dataset, 0
    for name in options.recordings:
        try:
            probabilities = vote(task, config.data.scoring_clips(file_source(Path(), name)))
        except InputError as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            status = 1
            continue
        label = dataset.classes[int(probabilities.argmax())]
        probability = float(probabilities.max())
        if options.json:
            print(
                json.dumps({"path": name, "label": label, "probability": probability}), flush=True
            )
        else:
            print(f"{name}: {label} ({probability:.1%})", flush=True)
    return status


@torch.inference_mode()
def vote(task: Finetune, batches: Iterable[Clips]) -> Tensor:
    """The mean probabilities (classes,) over all the clips of a recording."""
    readout = task.settings.readouts[0]
    probabilities = torch.cat([task.describe(clips)[readout] for clips in batches]).mean(0)
    if not probabilities.isfinite().all():
        raise InputError("the model's outputs are not finite")
    return probabilities
