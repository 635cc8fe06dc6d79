"""What `motion-pde generate` and the report show of a skeleton generator, in four modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.settings import Corruption
from datamodules.skeletons.clips import corrupt
from datamodules.skeletons.layouts import right_arm
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.settings import SkeletonPretrainSettings
from lightning_app.config.sources import SettingSource
from lightning_app.loading import load_generation
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.transformations import choose_visible

MODES = ("denoise", "vary", "complete", "repair")


@dataclass(frozen=True)
class Showcase:
    """Runs a generator's modes on a recording. Clips are (people, frames, joints, 3).

    Args:
        generation: The trained generator.
        preprocessor: Reads recordings, and describes the model's joints.
        adaptation: How `repair` adapts a clip.
        seed: Each mode draws its noise and its masks afresh from this.
        level: The noise that `denoise` adds, from 0 to 1.
        hide: The tokens that `complete` hides.
        corruption: The damage that `repair` does first.
    """

    generation: Generation
    preprocessor: SkeletonPreprocessor
    adaptation: Adaptation
    seed: int
    level: float = 0.3
    hide: Literal["random", "middle", "end", "arm"] = "random"
    corruption: Corruption = "none"

    @classmethod
    def load(cls, checkpoint: Checkpoint, sources: Sequence[SettingSource] = ()) -> Self:
        """Return the showcase of a checkpoint from skeleton pretraining, and refuse any other."""
        loaded, generation = load_generation(checkpoint, sources)
        assert isinstance(loaded.preprocessor, SkeletonPreprocessor)
        assert isinstance(loaded.settings, SkeletonPretrainSettings)
        return cls(generation, loaded.preprocessor, loaded.settings.adaptation, loaded.seed)

    @torch.inference_mode()
    def run(self, mode: str, clip: np.ndarray) -> dict[str, np.ndarray]:
        """Return named clips: the recording's `clip`, and then what one of `MODES` makes of it."""
        methods = {
            "denoise": self._denoise,
            "vary": self._vary,
            "complete": self._complete,
            "repair": self._repair,
        }
        torch.manual_seed(self.seed)
        made = methods[mode](torch.from_numpy(clip))
        return {"recording": clip} | {name: tensor.numpy() for name, tensor in made.items()}

    def _denoise(self, clip: Tensor) -> dict[str, Tensor]:
        noisy, denoised = self.generation.denoise(clip, self.level)
        return {"noisy": noisy, "denoised": denoised}

    def _vary(self, clip: Tensor) -> dict[str, Tensor]:
        return {f"variation_{number}": self.generation.vary(clip) for number in (1, 2)}

    def _complete(self, clip: Tensor) -> dict[str, Tensor]:
        known_tokens = self._known_tokens()
        known_joints = known_tokens.repeat_interleave(self.generation.encoder.settings.patch, 0)
        return {
            "masked": clip.where(known_joints[..., None], torch.nan),
            "completed": self.generation.complete(clip, known_tokens),
        }

    def _repair(self, clip: Tensor) -> dict[str, Tensor]:
        if self.corruption == "none":
            return {"repaired": self.generation.repair(clip, self.adaptation)}
        layout = self.preprocessor.dataset.layout
        damaged = torch.from_numpy(corrupt(clip.numpy(), self.corruption, layout, 0))
        return {"damaged": damaged, "repaired": self.generation.repair(damaged, self.adaptation)}

    def _known_tokens(self) -> Tensor:
        """Return a mask (time, joint) that is false for the tokens to hide."""
        times, joints = self.generation.encoder.times, self.generation.encoder.places

        if self.hide == "random":
            ratio = self.generation.learner.settings.mask_ratio or 0.5
            known = torch.zeros(times * joints, dtype=torch.bool)
            known[choose_visible(1, len(known), ratio, known.device)] = True
            return known.view(times, joints)

        known = torch.ones(times, joints, dtype=torch.bool)
        if self.hide == "arm":
            known[:, right_arm(self.preprocessor.dataset.layout)] = False
        elif times < 3:
            raise InputError(f"--hide {self.hide} needs clips of three patches or more")
        elif self.hide == "middle":
            known[times // 3 : -(times // 3)] = False
        else:
            known[times // 2 :] = False
        return known
