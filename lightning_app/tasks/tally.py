"""Sums over an epoch. They stay on the device, and travel in a checkpoint written amid it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Tally:
    """`sums` holds each name's total, and how many things are in it."""

    sums: dict[str, tuple[Tensor, int]] = field(default_factory=dict)

    def add(self, values: Mapping[str, Tensor], count: int = 1) -> None:
        for name, value in values.items():
            total, before = self.sums.get(name, (0, 0))
            self.sums[name] = total + value.detach().double(), before + count
