"""A small checkpoint to pass on: `python -m lightning_app.storage.export RUN/last.ckpt OUT.ckpt`.

It has the weights in float16, and neither the optimiser, the solver nor any of the run's paths.
"""

import argparse
from io import BytesIO
from pathlib import Path

import torch

from datamodules.atomic import write_whole
from lightning_app.storage.checkpoints import FORMAT, KEY, read_checkpoint


def export(source: Path, target: Path) -> None:
    checkpoint = read_checkpoint(source)
    config = checkpoint.config
    config["data"] |= {"root": None, "cache_dir": None}
    config["model"]["weights"] = None
    state = {
        name: tensor.half() if tensor.is_floating_point() else tensor.clone()
        for name, tensor in checkpoint.state.items()
        if not name.startswith(("solver.", "loss_term."))
    }
    facts = ("config", "fingerprint", "trained_subjects", "started_from", "profile")
    own = {"format": FORMAT} | {name: getattr(checkpoint, name) for name in facts}
    torch.save({"state_dict": state, "global_step": checkpoint.steps, KEY: own}, file := BytesIO())
    write_whole(target, file.getbuffer())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    export(**vars(parser.parse_args()))
