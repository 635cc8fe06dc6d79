"""An encoder with its classifier, and the vote that turns clips into a recording's label."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from datamodules.local_batch import LocalBatch
from lightning_app.network.encoders import (
    Encoder,
    Inputs,
    Readout,
    Vote,
    encode,
    mirror_image,
    read_out,
    relating_network,
    small_convolution,
)

MAX_COMPARED_WIDTH = 1024  # of the feature by which an action is told to be unknown


class Assessment(NamedTuple):
    """What a network makes of one recording.

    Attributes:
        probabilities: (classes,), the outcome of its clips' vote, before any calibration.
        feature: (d,), the mean of its clips' `compared_vectors`.
    """

    probabilities: Tensor
    feature: Tensor


class Head(nn.Module):
    """A linear classifier. Only a probe moves `centre` and `spread` from 0 and 1.

    A read-out that is several `tokens` wide is divided by that number, so that one learning rate
    suits every read-out.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, tokens: float, classes: int, dropout: float) -> None:
        super().__init__()
        self.tokens = tokens
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(width, classes)
        self.norm: nn.Module = nn.Identity()
        nn.init.zeros_(self.linear.weight)  # maxima over many tokens are large and all positive

    def forget(self) -> None:
        """Reset the head, so that it can learn other classes."""
        for tensor in (self.linear.weight, self.linear.bias, self.centre):
            nn.init.zeros_(tensor)
        nn.init.ones_(self.spread)

    @torch.no_grad()
    def add_classes(self, new: Sequence[int], vectors: Tensor, labels: Tensor) -> None:
        """Start the rows of `new` classes from some `vectors` (n, width) with `labels` (n,).

        A new row is as long as the others, and points from the middle of all the classes to its
        own. In that middle, it gives the mean of the others' logits.
        """
        weight, bias = self.linear.weight, self.linear.bias
        vectors, labels = self._scaled(vectors.to(weight)), labels.to(weight.device)
        means = {label: vectors[labels == label].mean(0) for label in labels.unique().tolist()}
        middle = torch.stack(list(means.values())).mean(0)

        kept = [label for label in range(len(bias)) if label not in new]
        length, logit = weight[kept].norm(dim=1).mean(), (weight @ middle + bias)[kept].mean()
        for label in new:
            weight[label] = length * normalize(means.get(label, middle) - middle, dim=0)
            bias[label] = logit - weight[label] @ middle

    def forward(self, vectors: Tensor, local: LocalBatch | None = None) -> Tensor:
        """Return the logits (batch, classes) of `vectors` (batch, width).

        Dropout is drawn for the whole batch, of which `local` names this rank's rows.
        """
        vectors = self._scaled(vectors)
        if self.training and self.dropout.p:
            local = local or LocalBatch(0, len(vectors), len(vectors))
            kept = self.dropout(vectors.new_ones(local.total, len(self.centre)))
            vectors = vectors * kept[local.rows]
        return self.norm(self.linear(vectors))

    def _scaled(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / (self.spread * self.tokens)


class Network(nn.Module):
    """An `encoder` and, unless it is only pretrained, a head for each of its `readouts`.

    The first read-out gives the label. A `neck`, which is a module from features to vectors, may
    take the read-outs' place.

    Attributes:
        keeps_side: (classes,), only in a point cloud network that looks at both mirror images of a
            clip. It is 1 for a class whose mirror image is another class, and 0 for the rest. A
            loaded state brings or removes it.
    """

    keeps_side: Tensor | None

    def __init__(self, encoder: Encoder, readouts: Sequence[Readout]) -> None:
        super().__init__()
        self.encoder, self.readouts = encoder, readouts
        self.neck: nn.Module | None
        self.register_module("neck", None)
        self.heads = nn.ModuleDict()
        self.register_buffer("keeps_side", None)
        self.voting: Vote = "probability"
        self.has_frozen_encoder = False

    def freeze_encoder(self) -> None:
        """Keep the encoder's weights and normalisation statistics as they are, even in training."""
        self.has_frozen_encoder = True
        self.get_submodule("encoder").requires_grad_(False).eval()

    @property
    def relates_people(self) -> bool:
        """Whether the encoder sees the people of an example together, and not each one alone."""
        return relating_network(self.encoder) is not None

    def relate_people(self, wanted: bool) -> None:
        """Make the encoder see people together or each one alone, if it has that choice."""
        if convolution := small_convolution(self.encoder):
            convolution.set_partner(wanted)

    def adapt_to(self, groups: bool) -> None:
        """Get ready to train on `groups`, or on one person at a time.

        Only labels teach an encoder how people relate, and a frozen one keeps what it has learned.
        """
        if not self.heads or self.readouts[0] == "raw":
            self.relate_people(False)
        elif not self.has_frozen_encoder:
            self.relate_people(groups)

    def look_at_both_images(self, wanted: bool, paired_labels: Collection[int] = ()) -> None:
        """Label point clouds by the likelier of a clip and its mirror image, or by the clip alone.

        Args:
            paired_labels: The classes whose mirror image is another class.
        """
        self.keeps_side = None
        if wanted:
            bias = self.get_parameter(f"heads.{self.readouts[0]}.linear.bias")
            self.keeps_side = bias.new_tensor(
                [label in paired_labels for label in range(len(bias))]
            )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.has_frozen_encoder:
            self.get_submodule("encoder").eval()
        return self

    def forward(self, clips: Tensor) -> Tensor:
        """Return the logits (batch, classes) of `clips` (batch, time, points or joints, 3).

        A network that relates people also takes the joints of several, one body after another.
        """
        if clips.ndim != 4 or clips.shape[3] != 3:
            shape = tuple(clips.shape)
            raise ValueError(f"clips are (batch, time, points or joints, 3), not {shape}")
        return self.classify({"clips": clips})

    def encode(self, inputs: Inputs) -> Tensor:
        """Return the features (batch, time, place, channel) by which each example is labelled."""
        features = encode(self.encoder, inputs)
        if self.keeps_side is None:
            return features
        return self.likelier_image(features, encode(self.encoder, mirror_image(inputs)))

    def likelier_image(self, features: Tensor, mirrored: Tensor) -> Tensor:
        """Return the features of each clip or of its mirror image, whichever has the top logit.

        Both are (batch, time, place, channel). No class of a mirror pair counts for the image.
        """
        assert self.keeps_side is not None
        own, other = (self.logits(self.readouts[0], each, {}) for each in (features, mirrored))
        is_mirrored = other.masked_fill(self.keeps_side > 0, -math.inf).amax(1) > own.amax(1)
        return torch.where(is_mirrored[:, None, None, None], mirrored, features)

    def classify(self, inputs: Inputs) -> Tensor:
        """Return the logits (batch, classes) of the first read-out's head."""
        return self.logits(self.readouts[0], self.encode(inputs), inputs)

    def logits(self, readout: Readout, features: Tensor, inputs: Inputs) -> Tensor:
        """Return a head's logits (batch, classes) for `features` (batch, time, place, channel)."""
        vectors = self.vectors(readout, features, inputs)
        return self.heads[readout](vectors, inputs.get("local_labels"))

    def vectors(self, readout: Readout, features: Tensor, inputs: Inputs) -> Tensor:
        """Return a head's input (batch, width) for `features` (batch, time, place, channel)."""
        return read_out(readout, features, inputs) if self.neck is None else self.neck(features)

    def embed(self, inputs: Inputs) -> Tensor:
        """Return the vectors (batch, d) that a linear probe would be given."""
        return read_out(self.readouts[0], self.encode(inputs), inputs)

    def vote(self, logits: Tensor) -> Tensor:
        """Return each clip's vote (batch, classes). A recording is labelled by their mean."""
        return logits if self.voting == "logit" else logits.softmax(1)

    def outcome(self, mean_vote: Tensor) -> Tensor:
        """Return recordings' probabilities (..., classes), given the mean of their clips' votes."""
        return mean_vote.softmax(-1) if self.voting == "logit" else mean_vote

    def compared_vectors(self, features: Tensor, inputs: Inputs) -> Tensor:
        """Return the vectors (batch, d) by which examples are compared with the training data."""
        return _folded(read_out(self.readouts[0], features, inputs))

    def encoded(self, recording: Iterable[Inputs]) -> Iterator[tuple[Tensor, Inputs]]:
        """Yield each batch's features (batch, time, place, channel), with its inputs."""
        return ((self.encode(inputs), inputs) for inputs in recording)

    def assess(self, recording: Iterable[Inputs]) -> Assessment:
        """Return the assessment of a recording, given the batches of all its clips."""
        return self.assess_encoded(self.encoded(recording))

    def assess_encoded(self, batches: Iterable[tuple[Tensor, Inputs]]) -> Assessment:
        """Do as `assess`, given the batches as `encoded` yields them."""
        probabilities, embedding = self.vote_and_embed(batches)
        return Assessment(probabilities, _folded(embedding))

    def vote_and_embed(self, batches: Iterable[tuple[Tensor, Inputs]]) -> tuple[Tensor, Tensor]:
        """Return a recording's probabilities (classes,), and the mean (d,) of what `embed` gives.

        Args:
            batches: All its clips, as `encoded` yields them.
        """
        votes, vectors = [], []
        for features, inputs in batches:
            votes.append(self.vote(self.logits(self.readouts[0], features, inputs)))
            vectors.append(read_out(self.readouts[0], features, inputs))
        return self.outcome(torch.cat(votes).mean(0)), torch.cat(vectors).mean(0)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> Any:
        self.look_at_both_images(f"{prefix}keeps_side" in state_dict)
        return super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _folded(vectors: Tensor) -> Tensor:
    """Return `vectors` (..., d), with a very wide one cut into pieces that are added up."""
    width = min(vectors.shape[-1], MAX_COMPARED_WIDTH)
    padded = nn.functional.pad(vectors, (0, -vectors.shape[-1] % width))
    return padded.unflatten(-1, (-1, width)).sum(-2)
