"""The rows that show what a skeleton generator can do."""

from dataclasses import dataclass

import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.skeletons.clips import Corruption, corrupt
from datamodules.skeletons.layouts import Layout, right_arm
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.transformations import choose_visible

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
            ratio = self.generation.learner.settings.mask_ratio or 0.5
            visible = choose_visible(1, known.numel(), ratio, known.device)
            known.fill_(False).view(-1)[visible] = True
        elif self.hide == "arm":
            known[:, right_arm(self.layout)] = False
        elif times < 3:
            raise InputError(f"--hide {self.hide} needs clips of three patches or more")
        elif self.hide == "middle":
            known[times // 3 : -(times // 3)] = False
        else:
            known[times // 2 :] = False
        return known
