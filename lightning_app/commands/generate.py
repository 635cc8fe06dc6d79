"""`motion-pde generate`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from datamodules.axes import upright
from datamodules.errors import InputError
from datamodules.formats.opening import naming
from datamodules.formats.skeleton import read_tracks
from datamodules.skeletons.clips import resample
from datamodules.skeletons.conversion import described_people
from datamodules.skeletons.layouts import mapping
from datamodules.skeletons.settings import SkeletonSettings
from datamodules.sources import file_source
from lightning_app.arguments import MODES
from lightning_app.configuration import resolve
from lightning_app.pictures.drawing import Figure
from lightning_app.pictures.generated import Modes
from lightning_app.storage.checkpoints import read_checkpoint
from lightning_app.tasks.idempotent import IdempotentPretrain
from lightning_app.training.parts import trained_task
from skeleton_idem.generation import Generation


@torch.inference_mode()
def run(options: Namespace, flags: Sequence[str]) -> int:
    if not (0 <= options.level <= 1 and options.hops >= 1):
        raise InputError("--level must be from 0 to 1, and --hops at least 1")
    checkpoint = read_checkpoint(options.ckpt_path)
    config = resolve([checkpoint.layer()], flags, discover=False)
    task, data = trained_task(checkpoint, config), config.data
    if not (isinstance(task, IdempotentPretrain) and isinstance(data, SkeletonSettings)):
        raise InputError(f"{checkpoint.path} has no generator. Use one from skeleton pretraining")

    source, layout = file_source(Path(), options.recording), data.dataset.layout
    with naming(source):
        tracks = read_tracks(source, data.dataset.own_readers())
        people, placement = described_people(tracks, data.dataset)
    clip = torch.from_numpy(resample(people, 0, people.shape[1] - 1, data.frames))
    generation = Generation(task.encoder, task.learner, options.sampler, options.hops)
    choices = options.level, options.hide, options.corruption
    modes = Modes(generation, task.settings.adaptation, layout, *choices)
    folder = options.out or Path("generated", source.stem)
    own_order = mapping(layout, tracks.layout)
    turn = upright(np.eye(3, dtype=np.float32), data.dataset.up, "y")

    for mode in options.mode or MODES:
        rows = {name: row.numpy() for name, row in modes.rows(mode, clip, config.seed).items()}
        files = {kind: folder / f"{mode}.{kind}" for kind in ("npz", "png", "gif")}
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {name: placement.restore(r[:, :, own_order]) @ turn.T for name, r in rows.items()}
        np.savez(files["npz"], allow_pickle=False, **arrays)
        figure = Figure(rows, data.dataset)
        figure.strip().save(files["png"])
        figure.save_animation(files["gif"], people.shape[1] / data.dataset.frame_rate)
        paths = {kind: str(path) for kind, path in files.items()}
        line = f"{mode}: {', '.join(paths.values())}"
        print(json.dumps({"mode": mode, **paths}) if options.json else line, flush=True)
    return 0
