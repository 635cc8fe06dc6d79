import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.special import rel_entr, softmax
from torch import nn
from torch.nn.functional import normalize
from torch.testing import assert_close

from skeleton_idem.baselines import TemporalConvNet
from skeleton_idem.diffusion import DiffusionSettings
from skeleton_idem.encoder import Block, SkeletonEncoder, TransformerSettings
from skeleton_idem.generation import Adaptation, Generation
from skeleton_idem.generator import high_pass
from skeleton_idem.idempotency import distribution_idempotency, feature_idempotency
from skeleton_idem.layers import from_patches, to_patches
from skeleton_idem.learner import Learner, LearnerSettings
from skeleton_idem.transformations import Transformations, choose_visible, jitter, shear, turn, warp

pytestmark = pytest.mark.slow

SHAPE = TransformerSettings(width=16, depth=1, heads=2, patch=2)
TERMS = ("generation", "feature", "distribution", "coding")


def build(joints=7, **settings):
    encoder = SkeletonEncoder(SHAPE, 6, joints)
    return encoder, Learner(encoder, LearnerSettings(generator_depth=1, **settings))


def test_shear_is_one_matrix_a_clip_with_a_unit_diagonal():
    clips = torch.randn(200, 4, 5, 3)
    matrices = torch.linalg.lstsq(clips.flatten(1, 2), shear(clips, 0.5).flatten(1, 2)).solution
    assert_close(matrices.diagonal(dim1=1, dim2=2), torch.ones(200, 3))
    assert 0.49 < (matrices - torch.eye(3)).abs().max() <= 0.5 and matrices[:, 0, 1].std() > 0.2


def test_jitter_changes_so_many_joints_in_every_frame_and_zeroes_half_the_time():
    clips = torch.randn(400, 4, 25, 3)
    jittered = jitter(clips, 15)
    changed = (jittered != clips).any(3)
    assert (changed.sum(2) == 15).all() and (changed == changed[:, :1]).all()
    assert (jittered == 0).flatten(1).any(1).float().mean() == pytest.approx(0.5, abs=0.08)


def test_a_warp_moves_all_joints_alike_and_never_runs_backwards():
    times, pose = torch.linspace(0, 1, 30), torch.randn(5, 3)
    moved = warp((times[:, None, None] + pose).expand(300, -1, -1, -1), 0.15) - pose
    assert_close(moved, moved[:, :, :1, :1].expand_as(moved))
    seen = moved[:, :, 0, 0]
    assert seen.diff().min() > -1e-6 and 0.14 < seen[:, 0].max() <= 0.15
    assert (seen[:, 15] - seen[:, [0, -1]].mean(1)).std() > 0.05  # it is more than a crop


def test_a_turn_is_one_rotation_a_clip_about_the_vertical():
    clips = torch.randn(200, 4, 5, 3)
    matrices = torch.linalg.lstsq(clips.flatten(1, 2), turn(clips, 0.6).flatten(1, 2)).solution
    assert_close(matrices @ matrices.mT, torch.eye(3).expand(200, 3, 3))
    turns = Rotation.from_matrix(matrices.numpy()).as_rotvec()
    assert abs(turns[:, ::2]).max() < 1e-5 and 0.58 < abs(turns[:, 1]).max() <= 0.6


def test_noise_has_the_stated_deviation():
    clips = torch.randn(50, 8, 25, 3)
    noisy = Transformations(shear=0, jitter_chance=0).apply(clips)
    assert (noisy - clips).std() == pytest.approx(0.005, rel=0.02)


@pytest.mark.parametrize(("ratio", "kept"), [(0.9, 75), (0, 750), (0.9999, 1), (0.14, 645)])
def test_the_mask_ratio_is_the_share_hidden(ratio, kept):
    visible = choose_visible(3, 750, ratio, torch.device("cpu"))
    assert [len(row.unique()) for row in visible] == [kept] * 3


def test_a_patch_is_consecutive_frames_of_one_joint():
    clips = torch.randn(2, 6, 5, 3)
    assert torch.equal(to_patches(clips, 2)[1, 2, 3], clips[1, 4:6, 3].flatten())
    assert torch.equal(from_patches(to_patches(clips, 2)), clips)


def test_a_block_is_pytorchs_pre_norm_transformer_layer():
    block = Block(SHAPE)
    oracle = nn.TransformerEncoderLayer(16, 2, 64, 0, "gelu", batch_first=True, norm_first=True)
    attention, mlp = block.attend[1], block.mix[1]
    oracle.self_attn.in_proj_weight, oracle.self_attn.in_proj_bias = attention.project.parameters()
    oracle.self_attn.out_proj, oracle.linear1, oracle.linear2 = attention.merge, mlp[0], mlp[2]
    tokens = torch.randn(3, 9, 16)
    assert_close(block(tokens), oracle(tokens))


def test_hidden_tokens_do_not_reach_the_encoder():
    (encoder, _), clips, visible = build(), torch.randn(1, 6, 7, 3), torch.tensor([[0, 9]])
    other = torch.randn_like(clips)
    other[0, :2, 0], other[0, 2:4, 2] = clips[0, :2, 0], clips[0, 2:4, 2]
    assert torch.equal(encoder.encode(clips, visible), encoder.encode(other, visible))


def test_the_adapter_keeps_what_tokens_share_and_magnifies_how_they_differ():
    shared, detail = torch.randn(16), 0.01 * torch.randn(1, 40, 16)
    detail -= detail.mean(1)
    assert_close(high_pass(shared + detail, 0.5), shared + 1.5 * detail, atol=1e-4, rtol=0)
    assert torch.equal(high_pass(detail, 0), detail)


def test_the_idempotency_losses_against_their_definitions():
    again, first = normalize(torch.randn(2, 5, 8), dim=2)
    assert_close(feature_idempotency(again, first), (again - first).square().sum(1) / 2)
    expected = []
    for i in range(5):
        others = np.delete(first.numpy(), i, 0)
        wanted, found = (softmax(others @ z[i].numpy() / 0.2) for z in (first, again))
        expected.append(rel_entr(wanted, found).sum())
    assert_close(distribution_idempotency(again, first, 0.2), torch.tensor(expected))


def test_the_target_of_distribution_idempotency_gets_no_gradient():
    again, first = (normalize(torch.randn(5, 8)).requires_grad_() for _ in range(2))
    distribution_idempotency(again, first, 0.2).sum().backward()
    assert again.grad.any() and first.grad is None


@pytest.mark.parametrize("across_views", [False, True])
def test_across_views_the_feature_term_trains_both_encodings_and_no_generator(across_views):
    (encoder, learner), encodings = build(across_views=across_views), []
    encoder.norm.register_forward_hook(lambda *call: encodings.append(call[2]))
    learner.generator.register_forward_pre_hook(lambda _, x: (x[0], x[1].detach(), x[2]))
    term = learner.losses(encoder, torch.randn(4, 6, 7, 3))[0]["feature"]
    reached = torch.autograd.grad(
        term, [*encodings, learner.generator.output.weight], allow_unused=True
    )
    assert [each is not None for each in reached] == [across_views, True, not across_views]


def test_both_views_of_2d_keypoints_stay_in_their_picture(monkeypatch):
    encoder, learner = build(across_views=True, transformations=Transformations(yaw=0.6))
    views, encode = [], encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda *given: views.append(given[0]) or encode(*given))
    clips = torch.randn(4, 6, 7, 3)
    clips[:2, ..., 2] = 0
    learner.losses(encoder, clips)
    assert [view[..., 2].any((1, 2)).tolist() for view in views] == [[False, False, True, True]] * 2


@pytest.mark.parametrize(
    ("old", "new"), [([0, 1, 2], [2, 0, 1, 1, 2, 0]), ([2, 0, 1, 1, 2, 0], [1, 2, 0])]
)
def test_the_convolution_gives_the_same_features_for_the_same_joints_in_another_layout(old, new):
    """Each layout has every joint equally often, so that both have the same centre."""
    clips, trained, moved = torch.randn(2, 8, 3, 3), TemporalConvNet(8), TemporalConvNet(8)
    expected = trained(clips[:, :, old])
    moved(clips[:, :, new])  # which tells its first layer the number of joints
    sources = [new.index(joint) for joint in old]
    moved.load_state_dict(moved.for_joints(trained.state_dict(), sources))
    assert_close(moved(clips[:, :, new]), expected, atol=1e-4, rtol=1e-4)


def test_idempotency_counts_as_far_as_the_estimate_is_trusted():
    (encoder, learner), clips, values = build(), torch.randn(4, 6, 7, 3), []
    for trust in (1.0, 0.25):
        learner.diffusion.trust = lambda steps, trust=trust: torch.full(steps.shape, trust)
        torch.manual_seed(0)
        values.append(learner.losses(encoder, clips)[0])
    ratios = [(values[1][term] / values[0][term]).item() for term in TERMS]
    assert ratios == pytest.approx([1, 0.25, 0.25, 1])


@pytest.mark.parametrize("term", TERMS)
def test_each_term_has_its_own_weight_and_trains_the_encoder(term):
    encoder, learner = build(**{f"{name}_weight": 3.0 * (name == term) for name in TERMS})
    values, _ = learner.losses(encoder, torch.randn(4, 6, 7, 3))
    assert set(values) == {"loss", *TERMS}
    assert_close(values["loss"], 3 * values[term])
    values["loss"].backward()
    assert encoder.embedding.project.weight.grad.any()
    assert learner.generator.output.weight.grad.any() == (term != "coding")
    assert learner.hint.weight.grad.any() == (term in ("feature", "distribution"))


def test_idempotency_starts_late():
    encoder, learner = build(idempotency_start=0.5)
    values, _ = learner.losses(encoder, torch.randn(4, 6, 7, 3), progress=0.49)
    assert set(values) == {"loss", "generation", "coding"}


@pytest.mark.parametrize("prediction", ["noise", "data"])
@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("shape", [(1, 6, 1, 3), (64, 6, 17, 3)])
@pytest.mark.parametrize("scale", [0, 1000])
def test_no_loss_is_nan_on_still_joints_millimetres_or_the_last_step(
    prediction, bfloat16, shape, scale
):
    diffusion = DiffusionSettings("cosine", 2, prediction)  # every other draw is the last step
    encoder, learner = build(shape[2], diffusion=diffusion)
    clips = scale * torch.randn(shape)
    clips[:, :, 0] = 1
    encoder.fit_statistics(clips)
    with torch.autocast("cpu", enabled=bfloat16):
        values, _ = learner.losses(encoder, clips)
    values["loss"].backward()
    gradients = [p.grad for p in (*encoder.parameters(), *learner.parameters())]
    assert all(tensor.isfinite().all() for tensor in (*values.values(), *gradients))


@pytest.fixture(scope="module", params=["noise", "data"])
def learned(request):
    """A model of two opposite poses, and those poses (2, 6, 7, 3)."""
    torch.manual_seed(0)
    pose = torch.randn(7, 3).expand(6, 7, 3)
    clips = torch.stack([pose, -pose])
    mild = Transformations(shear=0.1, jitter_chance=0)
    diffusion = DiffusionSettings(prediction=request.param)
    encoder, learner = build(mask_ratio=0.5, transformations=mild, diffusion=diffusion)
    optimiser = torch.optim.Adam([*encoder.parameters(), *learner.parameters()], 1e-2)
    for _ in range(400):
        optimiser.zero_grad()
        learner.losses(encoder, clips.repeat(4, 1, 1, 1))[0]["loss"].backward()
        optimiser.step()
    return Generation(encoder.requires_grad_(False), learner.requires_grad_(False), hops=10), clips


def error(made, clips):
    return (made - clips).square().mean().sqrt()


def test_generation_from_pure_noise_follows_the_condition(learned):
    generation, clips = learned
    assert error(generation.vary(clips.repeat(8, 1, 1, 1)), clips.repeat(8, 1, 1, 1)) < 0.3


def test_completion_keeps_what_is_known_and_never_sees_the_rest(learned):
    generation, clips = learned
    known, damaged = torch.ones(3, 7, dtype=torch.bool), clips.clone()
    known[1:, :4], damaged[:, 2:, :4] = False, 9
    completed = generation.complete(damaged, known)
    assert_close(completed[:, :2], clips[:, :2])
    assert error(completed, clips) < 0.2


def test_denoising_and_repair_bring_a_clip_closer(learned):
    generation, clips = learned
    noisy, estimate = generation.denoise(clips, 0.5)
    assert error(estimate, clips) < error(noisy, clips) / 3
    damaged = clips + 0.5 * torch.randn_like(clips)
    repaired = generation.repair(damaged, Adaptation(rounds=2))
    assert error(repaired, clips) < error(damaged, clips) / 2
    assert_close(generation.repair(damaged[1:], Adaptation(rounds=2)), repaired[1:])


def test_distribution_idempotency_is_not_rounded_under_autocast():
    again, first = torch.nn.functional.normalize(torch.randn(2, 16, 64), dim=2)
    with torch.autocast("cpu", torch.bfloat16):
        found = distribution_idempotency(again, first, 0.1)
    assert_close(found, distribution_idempotency(again, first, 0.1), rtol=0, atol=0)
