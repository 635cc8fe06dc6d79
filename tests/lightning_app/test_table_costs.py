"""Tables of costs: parameters, multiply-adds and times, which need no training."""

import pytest
import yaml
from runs import rows

pytestmark = pytest.mark.slow


def test_costs_agree_with_a_count_by_hand(cli, tmp_path):
    flags = ["--data.points=512", "--out", tmp_path, "--json"]
    cells = cli("reproduce", "table6", *flags).json
    ours = [cell["final"] for cell in cells if cell["source"] == "measured"]
    a_frame = 64 * 48 * 6 * 64 + 8 * 32 * (67 * 128 + 128 * 256) + 4 * 8 * (259 * 512 + 512 * 1024)
    encoder = 24 * a_frame + 1024 * 20
    solver = 1024**2 * (3 * 24 + 4 + 2 * 24) + 2 * 1024 * 24 * (24 + 4)
    weights = 723_092 + 6 * 1024**2 + (2 * 12 + 4) * 1024
    expected = [encoder / 1e9, 0.723092, (encoder + solver) / 1e9, weights / 1e6]
    assert ours[:4] == pytest.approx(expected, abs=1e-6)
    assert ours[5] == pytest.approx(1.64, abs=0.005)


def test_the_encoders_shape_passes_by_the_backbones_of_a_table_of_costs(cli, tmp_path):
    models = {"ours": "-c msr.yaml", "theirs": "-c msr.yaml -c pst-transformer-small.yaml"}
    table = {"title": "T", "measures": ["parameters"], "models": models}
    (path := tmp_path / "own.yaml").write_text(yaml.safe_dump(table))
    flags = ["--model.encoder.widths=[[8],[8],[8]]", "--out", tmp_path, "--json"]
    ours, theirs = (cell["final"] for cell in cli("reproduce", path, *flags).json)
    assert ours < 0.01 and theirs == pytest.approx(0.28, abs=0.005)
    cli("reproduce", path, *flags, "--config=pstnet.yaml").refused("widths has no effect beside")


def test_inference_is_timed_and_the_hardware_named(cli, small_yaml, tmp_path):
    table = {"title": "T", "measures": ["milliseconds"], "models": {"ours": "-c msr.yaml"}}
    (path := tmp_path / "own.yaml").write_text(yaml.safe_dump(table))
    outcome = cli("reproduce", path, "-c", small_yaml, "--out", tmp_path)
    assert float(rows(tmp_path / "own.csv")[0]["final"]) > 0 and "in float32 on" in outcome.out


@pytest.mark.parametrize(
    ("measure", "model", "words"),
    [
        ("watts", "-c msr.yaml", "no cost is called watts"),
        ("parameters", "-c utd-skeleton.yaml", "classifiers of point clouds"),
        ("parameters", "-c msr.yaml -c pretrain.yaml", "classifiers of point clouds"),
        ("parameters_with_solver", "-c msr.yaml -c finetune.yaml", "end_to_end stage"),
    ],
)
def test_a_cost_that_cannot_be_counted_is_refused(cli, tmp_path, measure, model, words):
    table = {"title": "T", "measures": [measure], "models": {"ours": model}}
    (path := tmp_path / "own.yaml").write_text(yaml.safe_dump(table))
    cli("reproduce", path, "--out", tmp_path).refused(words)
