import torch
from torch.nn.functional import batch_norm, conv1d, leaky_relu
from torch.testing import assert_close

from motion_pde.temporal import TemporalHead


def standardised(values):
    return batch_norm(values, None, None, training=True)


def test_it_is_a_convolution_along_time_beside_the_maximum():
    head, features = TemporalHead(6, 4).double(), torch.randn(3, 5, 2, 6).double()
    frames = features.amax(2).transpose(1, 2)
    convolved = conv1d(frames, head.convolution.weight.view(4, 6, 3), padding=1)
    both = [frames.amax(2), leaky_relu(standardised(convolved), 0.2).amax(2)]
    assert_close(head(features), standardised(torch.cat(both, 1)))


def test_only_its_own_channels_see_the_order_of_the_frames():
    head, features = TemporalHead(6, 4).eval(), torch.randn(3, 5, 2, 6)
    change = (head(features) - head(features.flip(1))).abs()
    assert not change[:, :6].any() and change[:, 6:].amax(1).min() > 0.01
