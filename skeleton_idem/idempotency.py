"""Encoding a generated clip should give back the features that it was generated from.

Both losses take unit rows (n, width), `again` of the generated clips and `first` of the originals,
and give one value a clip (n,).
"""

import torch
from torch import Tensor


def feature_idempotency(again: Tensor, first: Tensor) -> Tensor:
    """1 - cosine, which is half the squared distance."""
    return 1 - (again * first).sum(1)


def distribution_idempotency(again: Tensor, first: Tensor, temperature: float) -> Tensor:
    """The KL divergence between the two softmaxes of a clip's similarities to the other clips.

    `first` is the target, and gets no gradient.
    """
    n, first = len(first), first.detach()
    offsets = torch.arange(n, device=first.device)
    others = (offsets[:, None] + offsets[1:]) % n

    # The temperature would magnify the rounding of a 16-bit product.
    dtype = torch.promote_types(first.dtype, torch.float32)
    with torch.autocast(first.device.type, enabled=False):
        again, first = again.to(dtype), first.to(dtype)
        found = ((again @ first.T).gather(1, others) / temperature).log_softmax(1)
        wanted = ((first @ first.T).gather(1, others) / temperature).log_softmax(1)
        return (wanted.exp() * (wanted - found)).sum(1)
