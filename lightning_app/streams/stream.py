"""What all streams share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from datamodules.outline import Profile
from datamodules.points.preprocessor import PointPreprocessor
from datamodules.points.watching import PointWatcher
from datamodules.preprocessor import Preprocessor
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from datamodules.skeletons.watching import SkeletonWatcher
from datamodules.watching import Watcher
from lightning_app.networks.network import Network
from lightning_app.prediction import Event, Prediction, State

REASONS = {"nobody": "nobody is in view", "no action": "no action"}


class Stream:
    """Tells what happens in a recording that comes frame by frame. See `Model.stream`.

    Attributes:
        delay: The seconds from an action's end to its event.
    """

    delay: float

    def __init__(
        self, network: Network, preprocessor: Preprocessor, profile: Profile, memory: int
    ) -> None:
        self._network, self._preprocessor = network, preprocessor
        self._classes = preprocessor.dataset.classes
        if isinstance(preprocessor, SkeletonPreprocessor):
            self._watcher: Watcher = SkeletonWatcher(preprocessor, memory, profile)
        else:
            assert isinstance(preprocessor, PointPreprocessor)
            self._watcher = PointWatcher(preprocessor, memory)

    @torch.inference_mode()
    def push(self, frame: np.ndarray | None) -> Prediction:
        """Add a depth map (height, width), a cloud (points, 3), or joints ([people,] joints, 3).

        A frame that is refused changes nothing.
        """
        self._watcher.push(frame)
        prediction, events = self._advance(frame)
        return replace(prediction, events=tuple(events))

    @torch.inference_mode()
    def finish(self) -> tuple[Event, ...]:
        """The events that are still due when the recording ends."""
        return tuple(self._finish())

    def _advance(self, frame: Any) -> tuple[Prediction, Sequence[Event]]:
        raise NotImplementedError

    def _finish(self) -> Sequence[Event]:
        raise NotImplementedError

    def _no_label(self, state: State, reason: str = "") -> Prediction:
        nothing = np.zeros(len(self._classes), np.float32)
        return Prediction(None, 0.0, nothing, (reason or REASONS[state],), state)
