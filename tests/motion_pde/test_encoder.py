from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from motion_pde.encoder import EncoderSettings, MotionPointNet

SMALL = EncoderSettings((16, 8, 4), (0.4, 0.6, 0.8), (8, 8, 4), ((8,), (8, 12), (12, 16)))


def test_the_msr_encoder_on_kernels_equals_its_plain_twin():
    fast, slow = (MotionPointNet(EncoderSettings(kernels=k)).double() for k in ("auto", "plain"))
    slow.load_state_dict(fast.state_dict())
    clips, upstream = torch.rand(2, 3, 256, 3).double(), torch.randn(2, 3, 4, 1024).double()

    def run(encoder):
        tokens = encoder(clips)
        gradients = torch.autograd.grad(tokens.features, list(encoder.parameters()), upstream)
        return tokens, gradients, encoder.state_dict()

    assert_close(run(fast), run(slow), rtol=1e-7, atol=1e-7)


def test_float32_kernels_stay_close_to_float64():
    encoder, clips = MotionPointNet(), torch.rand(2, 4, 256, 3)
    single = encoder(clips).features
    assert_close(single.double(), encoder.double()(clips.double()).features, rtol=0, atol=1e-3)


def test_queries_come_from_the_next_frame_and_the_last_frame_queries_itself():
    clips = torch.rand(1, 6, 32, 3) + 10 * torch.arange(6.0).view(1, 6, 1, 1)
    positions = MotionPointNet(SMALL)(clips).positions
    stands_in = (positions[0, :, :, 0] // 10).int()
    assert stands_in.tolist() == [[frame] * 4 for frame in (3, 4, 5, 5, 5, 5)]


def test_a_slot_sees_its_own_frame_and_the_three_after_it():
    encoder, clips = MotionPointNet(SMALL).eval(), torch.rand(1, 8, 32, 3)
    changed = clips.clone()
    changed[0, 5] = torch.rand(32, 3)
    differs = (encoder(clips).features != encoder(changed).features).flatten(2).any(2)
    assert differs[0].tolist() == [False, False, True, True, True, True, False, False]


@pytest.mark.parametrize("kernels", ["auto", "plain"])
@pytest.mark.parametrize(
    "windows",
    [
        torch.arange(7)[:, None] + torch.arange(6),
        torch.arange(6)[:, None] + 2 * torch.arange(4),
        torch.tensor([[0, 0, 1, 1, 2, 2]]),
        torch.arange(3)[:, None],
    ],
    ids=["sliding", "strided", "stretched", "one frame"],
)
def test_sharing_work_between_windows_equals_encoding_each_alone(windows, kernels):
    encoder = MotionPointNet(replace(SMALL, kernels=kernels)).double().eval()
    frames = torch.rand(12, 48, 3).double()
    shared = encoder.encode_windows(frames, windows)
    for row, window in enumerate(windows):
        alone = encoder(frames[window][None])
        assert_close((shared.features[row], shared.positions[row]), tuple(t[0] for t in alone))


def test_windows_are_not_shared_under_batch_statistics():
    with pytest.raises(RuntimeError, match="batch statistics"):
        MotionPointNet(SMALL).encode_windows(torch.rand(2, 16, 3), torch.tensor([[0, 1]]))
