"""The modules that settings name by their class paths: a backbone, and a further loss term."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from datamodules import plugins
from datamodules.errors import InputError
from motion_pde import baselines
from motion_pde.backbone import Backbone
from motion_pde.baselines.layers import Search
from motion_pde.ops import Kernels


def make_backbone(
    class_path: str, arguments: Mapping[str, Any], kernels: Kernels, frames: int, points: int
) -> Backbone:
    with _blaming(f"--model.backbone {class_path}"):
        backbone = Backbone(_make(class_path, arguments), frames, points)
    for part in backbone.modules():
        if isinstance(part, Search):
            part.kernels = kernels
    return backbone


class LossTerm(nn.Module):
    """A user's module from features (batch, time, place, channel) and labels (batch,) to a loss."""

    def __init__(self, class_path: str, arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self.flag = f"--model.loss_term {class_path}"
        with _blaming(self.flag):
            self.term = _make(class_path, arguments)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        value = self.term(features, labels)
        if not (isinstance(value, Tensor) and value.ndim == 0):
            raise InputError(f"{self.flag} must give a tensor of one number, with no axes")
        return value


def _make(class_path: str, arguments: Mapping[str, Any]) -> nn.Module:
    kind = plugins.find(class_path, baselines)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ValueError("it is no nn.Module")
    return kind(**arguments)


@contextmanager
def _blaming(flag: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"{flag}: {error}") from error
