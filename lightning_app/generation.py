"""What `motion-pde generate` and the report show of a skeleton generator, in four modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.formats.source import Source, naming
from datamodules.settings import Corruption
from datamodules.skeletons.clips import Placement, corrupt, resample
from datamodules.skeletons.layouts import Layout, mapping, right_arm
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.transformations import choose_visible

MODES = ("denoise", "vary", "complete", "repair")


@dataclass(frozen=True)
class EditableClip:
    """A whole recording as one clip for the generator, and the way back to the file's form.

    Attributes:
        clip: (people, frames, joints, 3), in the model's joint order, axes, place and size.
        seconds: The length of the recording.
        file_order: For each joint of the file, its index in the clip.
        placement: The place and size that were removed from the recording.
        turn: The matrix (3, 3) that turned the file's axes into the model's.
    """

    clip: Tensor
    seconds: float
    file_order: Sequence[int]
    placement: Placement
    turn: np.ndarray

    @classmethod
    def read(cls, source: Source, preprocessor: SkeletonPreprocessor) -> Self:
        """Read a recording, and resample all of it to the frames of one clip."""
        with naming(source):
            tracks = preprocessor.read_tracks(source)
            people, placement = preprocessor.standardise(tracks)

        dataset, frames = preprocessor.dataset, people.shape[1]
        return cls(
            clip=torch.from_numpy(resample(people, 0, frames - 1, preprocessor.settings.frames)),
            seconds=frames / dataset.frame_rate,
            file_order=mapping(dataset.layout, tracks.layout),
            placement=placement,
            turn=dataset.upright(np.eye(3, dtype=np.float32)),
        )

    def restore(self, clip: np.ndarray) -> np.ndarray:
        """Return a clip (people, frames, joints, 3) in the file's joint order, place and axes."""
        return self.placement.restore(clip[:, :, self.file_order]) @ self.turn.T


@dataclass(frozen=True)
class Showcase:
    """Runs a generator's modes on a recording. Clips are (people, frames, joints, 3).

    Args:
        generation: The trained generator.
        adaptation: How `repair` adapts a clip.
        layout: The joints of the model.
        level: The noise that `denoise` adds, from 0 to 1.
        hide: The tokens that `complete` hides.
        corruption: The damage that `repair` does first.
    """

    generation: Generation
    adaptation: Adaptation
    layout: Layout
    level: float = 0.3
    hide: Literal["random", "middle", "end", "arm"] = "random"
    corruption: Corruption = "none"

    @torch.inference_mode()
    def run(self, mode: str, clip: Tensor, seed: int) -> dict[str, np.ndarray]:
        """Return named clips: the recording's `clip`, and then what one of `MODES` makes of it."""
        methods = {
            "denoise": self._denoise,
            "vary": self._vary,
            "complete": self._complete,
            "repair": self._repair,
        }
        torch.manual_seed(seed)
        clips = {"recording": clip} | methods[mode](clip)
        return {name: each.numpy() for name, each in clips.items()}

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
        damaged = torch.from_numpy(corrupt(clip.numpy(), self.corruption, self.layout, 0))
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
            known[:, right_arm(self.layout)] = False
        elif times < 3:
            raise InputError(f"--hide {self.hide} needs clips of three patches or more")
        elif self.hide == "middle":
            known[times // 3 : -(times // 3)] = False
        else:
            known[times // 2 :] = False
        return known
