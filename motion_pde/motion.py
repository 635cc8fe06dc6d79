"""The default self-supervised loss: predict the motion field, and solve for another view."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, cross_entropy, mse_loss, normalize

from motion_pde.field import CELLS, motion_field
from motion_pde.losses import cosine_distance
from motion_pde.ops.matmul import linear
from motion_pde.ops.norm import BatchNorm
from motion_pde.solver import PDESolver, SolverSettings
from motion_pde.tokens import token_maximum

HEAD_WIDTH = 16  # of each of the solver's attention heads
VIEWS_WEIGHT = 0.05  # beside the other two losses
LEAST_ENERGY = 0.01  # that a loss is divided by, so that stillness is not magnified


class MotionSolver(nn.Module):
    """Linear maps to the motion field and to its extremes, and a narrow solver across views.

    Each frame's tokens predict its field. The clip's pooled feature, which a classifier reads,
    predicts each cell's highest and lowest value in another clip of the same recording.

    The solver gets some of a clip's temporal tokens, and has to find the spatial ones of another
    clip of the same recording among those of the other recordings.

    Args:
        width: Channels of the encoder's tokens.
        times: Tokens along time.
        places: Tokens a frame.
    """

    def __init__(self, width: int, times: int, places: int, settings: SolverSettings) -> None:
        super().__init__()
        self.settings, inner = settings, HEAD_WIDTH * settings.solver_heads
        self.over_time, self.over_space = BatchNorm(width), BatchNorm(width)
        self.to_field = nn.Linear(width, CELLS)
        nn.init.zeros_(self.to_field.weight)
        self.to_extremes = nn.Linear(width, 2 * CELLS)
        self.to_source, self.to_target = nn.Linear(width, inner), nn.Linear(width, inner)
        self.solver = PDESolver(inner, times, places, settings)
        self.project = nn.Sequential(nn.LayerNorm(inner), nn.GELU(), nn.Linear(inner, inner))

    def forward(self, features: Tensor, scores: Tensor | None = None) -> tuple[Tensor, ...]:
        """The field (batch, time, cells), and each clip's prediction and target (batch, d).

        Args:
            features: (batch, time, place, c).
            scores: (batch, time + place), uniform from 0 to 1. A source token is hidden from the
                solver if its score is under the mask ratio, unless it is the clip's highest.
        """
        batch, times, places, _ = features.shape
        temporal = self.over_time(token_maximum(features, over_time=False).flatten(0, 2)).unflatten(
            0, (batch, -1)
        )
        spatial = self.over_space(
            token_maximum(features, over_places=False).flatten(0, 2)
        ).unflatten(0, (batch, -1))
        if scores is None:
            scores = torch.rand(batch, times + places, device=features.device)
        source, target, own = temporal, spatial, scores[:, :times]
        if self.settings.target == "temporal":
            source, target, own = spatial, temporal, scores[:, times:]
        visible = (own >= self.settings.hidden_share) | (own == own.amax(1, keepdim=True))
        masks = self.solver.mask_tokens.expand(batch, -1, -1)
        solved = self.solver.solve(self.to_source(source), masks, visible=visible)
        field = linear(temporal, self.to_field.weight) + self.to_field.bias
        return field, self.project(solved.mean(1)), self.to_target(target.mean(1))

    def losses(
        self,
        clips: Tensor,
        features: Tensor,
        views: int = 1,
        scores: Tensor | None = None,
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
    ) -> dict[str, Tensor]:
        """`field`, `extremes`, `views` and their weighted sum, `pde`.

        The first two are the share of their target that is missed, so about 1 for a constant.

        Args:
            clips: (batch, time, points, 3), which the encoder has made the `features` of.
            views: So many clips in a row are of one recording. A lone one is its own other view.
            gather: Joins the rows of all processes, with their gradients.
        """
        dtype = self.to_field.weight.dtype
        field, predicted, target = (part.to(dtype) for part in self(features, scores))
        with torch.autocast(features.device.type, enabled=False):
            true = motion_field(clips)
            ends = torch.cat([true.amax(1), true.amin(1)], 1)
            pooled = token_maximum(features).flatten(1).to(dtype)
            extremes = self._extremes(gather(pooled), _next_view(gather(ends), views))
            # A backbone may give fewer times than the clips have frames.
            true = adaptive_avg_pool1d(true.mT, field.shape[1]).mT
            errors, energy = (gather(v.square().mean((1, 2))).mean() for v in (field - true, true))
            unexplained = errors / energy.clamp(min=LEAST_ENERGY)
            matching = self._matching(gather(predicted), gather(target), views)
        total = unexplained + extremes + VIEWS_WEIGHT * matching
        return {"pde": total, "field": unexplained, "extremes": extremes, "views": matching}

    def _extremes(self, pooled: Tensor, true: Tensor) -> Tensor:
        """How badly `pooled` (n, c) predicts the way `true` (n, 2 * cells) differs among clips."""
        predicted = self.to_extremes(_standardised(pooled))
        true = true - true.mean(0)
        return mse_loss(predicted, true * true.square().mean().clamp(min=LEAST_ENERGY).rsqrt())

    def _matching(self, predicted: Tensor, target: Tensor, views: int) -> Tensor:
        """Of each row of `predicted` (n, d) with the `target` of its recording's next view."""
        target = _next_view(target, views)
        if self.settings.matching != "info_nce":  # with no negatives, a constant target would do
            distance = mse_loss if self.settings.matching == "l2" else cosine_distance
            return distance(predicted, _standardised(target))
        rows = torch.arange(len(target), device=target.device)
        siblings = (rows[:, None] // views == rows // views) & (rows[:, None] != rows)
        cosines = normalize(predicted, dim=1) @ normalize(target, dim=1).T
        logits = cosines / self.settings.temperature_or_default
        return cross_entropy(logits.masked_fill(siblings, -torch.inf), rows)


def _standardised(rows: Tensor) -> Tensor:
    """The `rows` (n, d), with each column at a mean of 0 and a variance of 1."""
    variance, mean = torch.var_mean(rows, 0, correction=0)
    return (rows - mean) * (variance + 1e-5).rsqrt()


def _next_view(rows: Tensor, views: int) -> Tensor:
    """For each of the `rows` (n, d), that of its recording's next clip."""
    return rows.unflatten(0, (-1, views)).roll(-1, 1).flatten(0, 1)
