"""`motion-pde generate`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from datamodules.axes import upright
from datamodules.errors import InputError
from datamodules.formats.opening import naming
from datamodules.formats.skeleton import read_tracks
from datamodules.skeletons.clips import Corruption, corrupt, resample
from datamodules.skeletons.conversion import described_people
from datamodules.skeletons.layouts import Layout, mapping, right_arm
from datamodules.skeletons.module import SkeletonSettings
from datamodules.sources import file_source
from lightning_app.checkpoints import read_checkpoint
from lightning_app.configuration import resolve
from lightning_app.drawing import Figure
from lightning_app.runs import make_task
from lightning_app.tasks.idempotent import IdempotentPretrain
from lightning_app.weights import load_model
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.transformations import choose_visible

MODES = ("denoise", "vary", "complete", "repair")

Rows = dict[str, Tensor]
"""Named clips (people, frames, joints, 3)."""


@dataclass
class Modes:
    """Each mode takes the recording's clip, and gives the rows that are shown below it."""

    generation: Generation
    adaptation: Adaptation
    layout: Layout
    level: float = 0.3
    hide: str = "random"
    corruption: Corruption = "none"

    def rows(self, mode: str, clip: Tensor, seed: int) -> Rows:
        torch.manual_seed(seed)
        return {"recording": clip, **getattr(self, mode)(clip)}

    def denoise(self, clip: Tensor) -> Rows:
        noisy, estimate = self.generation.denoise(clip, self.level)
        return {"noisy": noisy, "denoised": estimate}

    def vary(self, clip: Tensor) -> Rows:
        return {f"variation_{number}": self.generation.vary(clip) for number in (1, 2)}

    def complete(self, clip: Tensor) -> Rows:
        known = self._known()
        shown = known.repeat_interleave(self.generation.encoder.settings.patch, 0)[..., None]
        completed = self.generation.complete(clip, known)
        return {"masked": clip.where(shown, torch.nan), "completed": completed}

    def repair(self, clip: Tensor) -> Rows:
        damaged = torch.from_numpy(corrupt(clip.numpy(), self.corruption, self.layout, 0))
        rows = {} if self.corruption == "none" else {"damaged": damaged}
        return rows | {"repaired": self.generation.repair(damaged, self.adaptation)}

    def _known(self) -> Tensor:
        """(time, joint), false for the tokens to hide."""
        times, joints = self.generation.encoder.times, self.generation.encoder.places
        known = torch.ones(times, joints, dtype=torch.bool)
        if self.hide == "random":
            ratio = self.generation.learner.settings.mask_ratio
            known.fill_(False).view(-1)[choose_visible(1, known.numel(), ratio, known.device)] = (
                True
            )
        elif self.hide == "arm":
            known[:, right_arm(self.layout)] = False
        elif times < 3:
            raise InputError(f"--hide {self.hide} needs clips of three patches or more")
        elif self.hide == "middle":
            known[times // 3 : -(times // 3)] = False
        else:
            known[times // 2 :] = False
        return known


@torch.inference_mode()
def run(options: Namespace, flags: Sequence[str]) -> int:
    if not (0 <= options.level <= 1 and options.hops >= 1):
        raise InputError("--level must be from 0 to 1, and --hops at least 1")
    checkpoint = read_checkpoint(options.ckpt_path)
    config = resolve([checkpoint.layer()], flags, discover=False)
    task, data = make_task(config).eval(), config.data
    if not (isinstance(task, IdempotentPretrain) and isinstance(data, SkeletonSettings)):
        raise InputError(f"{checkpoint.path} has no generator. Use one from skeleton pretraining")
    load_model(task, checkpoint, config)

    source, layout = file_source(Path(), options.recording), data.dataset.layout
    with naming(source):
        tracks = read_tracks(source)
        people, placement = described_people(tracks, data.dataset)
    clip = torch.from_numpy(resample(people, 0, people.shape[1] - 1, data.frames))
    generation = Generation(task.encoder, task.learner, options.sampler, options.hops)
    modes = Modes(
        generation, task.settings.adaptation, layout, options.level, options.hide, options.corrupt
    )
    folder, own_order = (
        options.out or Path("generated", source.stem),
        mapping(layout, tracks.layout),
    )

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
