import pytest
from configs import task_of
from runs import rows, weights

pytestmark = pytest.mark.slow

TRANSFORMER = {"width": 16, "depth": 1, "heads": 2, "hidden": 16, "anchors": 4, "neighbours": 4}
NARROW = {
    "p4transformer.yaml": TRANSFORMER,
    "pst-transformer.yaml": TRANSFORMER,
    "pst-transformer-small.yaml": {"depth": 1, "anchors": 4},
    "pstnet.yaml": {"narrowing": 32},
    "pstnet2.yaml": {"narrowing": 32},
    "sequential-pointnet.yaml": {"centres": [8, 4], "neighbours": [4, 4], "narrowing": 16},
    "3dinaction.yaml": {"tracks": [8, 4], "neighbours": 4, "narrowing": 16},
    "meteornet.yaml": {"centres": [16, 8, 4], "narrowing": 8},
    "pointnet2.yaml": {"centres": [8, 4], "narrowing": 32},
}


def narrow(overlay):
    return ["-c", overlay, *(f"--model.backbone_args.{k}={v}" for k, v in NARROW[overlay].items())]


@pytest.mark.parametrize("overlay", NARROW)
def test_a_baseline_is_one_overlay_away_and_takes_the_solver(cli, unshaped, tmp_path, overlay):
    fitted = cli("fit", *unshaped, *narrow(overlay), "--run_dir", tmp_path, "--json").json
    assert float(rows(tmp_path / "metrics.csv")[-1]["train/pde"]) > 0
    assert not any(name.startswith("encoder.layers") for name in weights(tmp_path))
    scored = cli("test", "--ckpt_path", tmp_path / "last.ckpt", "--json").json
    assert scored["uniformity_logits"] == pytest.approx(fitted["uniformity_logits"], abs=1e-5)


def test_flags_add_to_an_overlays_arguments(cli, unshaped):
    shown = cli("fit", *unshaped, *narrow("pst-transformer-small.yaml"), "--print_config").out
    assert all(line in shown for line in ("width: 80", "depth: 1", "radius: 0.3"))


def test_a_probe_leaves_the_neck_out(cli, unshaped, tmp_path):
    stages = "pretrain.yaml", "probe.yaml", "finetune.yaml"
    flags = [*narrow("p4transformer.yaml"), "--run_dir", tmp_path]
    assert cli("chain", *stages, *unshaped, *flags).status == 0
    necks = [any(k.startswith("neck.") for k in weights(f)) for f in sorted(tmp_path.glob("?-*"))]
    assert necks == [False, False, True]


def test_the_weights_of_another_backbone_are_refused(cli, unshaped, trained):
    flags = [*narrow("pstnet.yaml"), "--model.weights", trained / "last.ckpt"]
    cli("fit", *unshaped, *flags).refused("Motion PointNet", "PSTNet")


def test_sequential_pointnet_has_its_published_size_with_its_normalised_logits():
    network = task_of("msr.yaml", "finetune.yaml", "sequential-pointnet.yaml").network
    assert sum(parameter.numel() for parameter in network.parameters()) == 2_990_044
