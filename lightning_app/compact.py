"""A small checkpoint to pass on: `python -m lightning_app.compact RUN/last.ckpt OUT.ckpt`."""

from io import BytesIO
from pathlib import Path

import torch
from jsonargparse import auto_cli

from datamodules.files import write_whole
from lightning_app.checkpoint import Checkpoint
from lightning_app.migrate import KEY


def compact(source: Path, target: Path) -> None:
    """Copy a checkpoint in float16, without the optimiser, the solver or any of the run's paths."""
    checkpoint = Checkpoint.read(source)
    checkpoint.data.update(root=None, cache_dir=None)
    for seen in checkpoint.provenance.seen:
        seen["root"] = None

    kept = ("global_step", "hyper_parameters", "pytorch-lightning_version")
    content = {key: checkpoint.content[key] for key in kept}
    content["hyper_parameters"]["weights"] = None
    content["state_dict"] = {
        name: tensor.half() if tensor.is_floating_point() else tensor.clone()
        for name, tensor in checkpoint.state.items()
        if name.startswith(("network.", "learner."))
    }
    kept_of_ours = ("format", "modality", "stage", "task", "precision", "provenance")
    content[KEY] = {key: checkpoint.content[KEY][key] for key in kept_of_ours}

    file = BytesIO()
    torch.save(content, file)
    write_whole(target, file.getbuffer())


if __name__ == "__main__":
    auto_cli(compact)
