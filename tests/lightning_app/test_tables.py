"""Tables that train: their runs, their figures, and continuing or collecting them."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from recordings import write_msr
from runs import ended, rows, started, wait_for

from lightning_app.checkpoint import Checkpoint
from lightning_app.main import COMMANDS
from lightning_app.study.results_table import ResultsTable

pytestmark = pytest.mark.slow

MAKEFILE = Path(__file__).parents[2] / "Makefile"


@pytest.fixture(scope="module")
def table2(small_yaml, msr_root, tmp_path_factory):
    """The command line of two columns of Table 2, less the seeds and the folder."""
    quick = ["--trainer.max_epochs=3", "--trainer.check_val_every_n_epoch=1", "--jobs=2"]
    data = ["--config", small_yaml, "--data.root", msr_root]
    return ["reproduce", "table2", "--columns", 4, 8, *data, *quick]


@pytest.fixture(scope="module")
def finished(cli, table2, tmp_path_factory):
    """The folder of seed 0, after a sitting that was stopped and one that went on."""
    out = tmp_path_factory.mktemp("tables")
    with started(*table2, "--seeds", 0, "--out", out) as process:
        wait_for(process, "5 of 5 runs are to do, 2 at a time.")
        wait_for(process, f"Starting {out}/seed0/finetune-4")
        process.terminate()
        assert ended(process)[0] == 128 + signal.SIGTERM
    pretrained = (out / "seed0/pretrain/last.ckpt").stat()
    outcome = cli(*table2, "--seeds", 0, "--out", out, "--jobs", 1)  # so that one ends first
    assert outcome.status == 0 and " of 5 runs are to do" in outcome.err, outcome.err
    assert (out / "seed0/pretrain/last.ckpt").stat().st_mtime_ns == pretrained.st_mtime_ns
    assert " of 5 runs remain: about " in outcome.err
    assert outcome.out.strip() == (out / "table2.md").read_text().strip()
    return out


def measured(out, name="table2"):
    ours = [row for row in rows(out / f"{name}.csv") if row["source"] == "measured"]
    return [row for row in ours if "from scratch" not in row["method"]]


def test_every_column_is_finetuned_from_the_one_pretraining(finished):
    pretrained = Checkpoint.read(finished / "seed0/pretrain/last.ckpt")
    for frames in (4, 8):
        finetuned = Checkpoint.read(finished / f"seed0/finetune-{frames}/last.ckpt")
        assert finetuned.provenance.started_from == pretrained.digest()
        assert finetuned.data["frames"] == frames


def test_each_run_was_trained_with_the_config_of_the_plan(cli, table2, finished):
    plan = cli(*table2, "--seeds", 0, 1, "--out", finished, "--dry_run", "--json").json
    assert [run["finished"] for run in plan] == [True] * 5 + [False] * 5
    for run in plan[:5]:
        stored = yaml.safe_load(Path(run["folder"], "config.yaml").read_text())
        assert stored["data"] == run["config"]["data"]
        assert stored["model"] == run["config"]["model"]


def test_a_dry_run_times_the_steps_and_writes_nothing(cli, table2, tmp_path):
    outcome = cli(*table2, "--seeds", 0, 1, "--out", tmp_path / "out", "--dry_run")
    assert outcome.status == 0 and "finetune-4: 2 x 6 steps, about" in outcome.err
    assert "10 of 10 runs are to do, 2 at a time: about" in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_figures_follow_from_the_runs_own_files(finished):
    for cell, frames in zip(measured(finished), (4, 8), strict=True):
        run = finished / f"seed0/finetune-{frames}"
        scored = rows(run / "probabilities.csv")
        right = [row["label"] == row["predicted"] for row in scored]
        whole = [
            hit for hit, row in zip(right, scored, strict=True) if int(row["frames"]) >= frames
        ]
        curve = [float(row["as_published/accuracy"]) for row in rows(run / "metrics.csv")[:-1]]
        assert float(cell["final"]) == pytest.approx(100 * sum(right) / 6, abs=1e-3)
        best = 100 * max(*curve, sum(whole) / 3)
        assert float(cell["as_published"]) == pytest.approx(best, abs=1e-3)
        counts = [
            cell[key] for key in ("frames", "recordings", "as_published_recordings", "scorings")
        ]
        assert counts == [str(frames), "6", "3", "3"]
        assert "15 of the 567" in cell["note"] and "--trainer.max_epochs=3" in cell["note"]


def test_published_rows_are_marked_and_never_final(finished):
    published = [row for row in rows(finished / "table2.csv") if row["source"] == "published"]
    assert len(published) == 20 and not any(row["final"] for row in published)
    assert [row["as_published"] for row in published[:2]] == ["79.46", "85.88"]


def test_scoring_the_test_split_on_the_way_changes_no_weight(cli, small, trained, tmp_path):
    flags = ["--trainer.max_epochs=6", "--trainer.check_val_every_n_epoch=2", "--json"]
    result = cli("fit", *small, *flags, "--data.as_published=true", "--run_dir", tmp_path).json
    assert result["as_published"]["scorings"] == 3
    digests = {Checkpoint.read(run / "last.ckpt").digest() for run in (trained, tmp_path)}
    assert len(digests) == 1
    assert "as_published" not in json.loads((trained / "result.json").read_text())
    cli("fit", *small, "--data.as_published=true", "--data.val_subjects=[1]").refused("test split")


def test_it_is_collected_from_whatever_has_finished(cli, table2, finished, tmp_path):
    shutil.copytree(finished / "seed0", tmp_path / "seed0")
    shutil.copytree(finished / "seed0/finetune-4", other := tmp_path / "seed1/finetune-4")
    config = yaml.safe_load((other / "config.yaml").read_text()) | {"seed_everything": 1}
    (other / "config.yaml").write_text(yaml.safe_dump(config))
    for seed, accuracy in enumerate((0.5, 0.8)):
        path = tmp_path / f"seed{seed}/finetune-4/result.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": accuracy}))
    (tmp_path / "seed0/finetune-8/result.json").unlink()
    outcome = cli(*table2, "--seeds", 0, 1, 2, "--out", tmp_path, "--collect")
    assert "65.0 ± 21.2 (6), 2 of 3 seeds | not run" in outcome.out
    assert [(cell["final"], cell["seeds"]) for cell in measured(tmp_path)] == [
        ("65.0", "2"),
        ("", "0"),
    ]
    assert r"65.0 $\pm$ 21.2" in (tmp_path / "table2.tex").read_text()


def test_a_folder_of_other_settings_is_refused(cli, table2, finished):
    cli(*table2, "--seeds", 0, "--out", finished, "--model.lr=1").refused("model.lr was")


def test_runs_on_other_recordings_or_from_other_weights_are_refused(
    cli, table2, finished, tmp_path
):
    root = write_msr(tmp_path / "msr", subjects=(1, 6))
    cli(*table2, "--seeds", 0, "--out", finished, "--data.root", root).refused("other recordings")
    shutil.copytree(finished / "seed0", seed := tmp_path / "out/seed0")
    shutil.copy(seed / "finetune-8/last.ckpt", seed / "pretrain")
    cli(*table2, "--seeds", 0, "--out", seed.parent, "--collect").refused("other --model.weights")


def test_a_failed_run_stops_no_other_and_names_stay_text(cli, small, tmp_path):
    name = "=A_1 & <b>|50%"
    table = {
        "title": "Costs $5",
        "runs": {"bad": "--model.lr 1e30", "after": "", "good": ""},
        "weights": {"after": "bad"},
        "rows": {"broken": ["after"], name: ["good"]},
    }
    (path := tmp_path / "own.yaml").write_text(yaml.safe_dump(table, sort_keys=False))
    outcome = cli("reproduce", path, *small, "--out", tmp_path, "--jobs=2")
    outcome.refused("2 of the runs did not finish", "seed0/bad.log")
    assert "not finite" in outcome.err
    broken, good = measured(tmp_path, "own")
    assert (broken["note"], good["method"], good["recordings"]) == ("not run", f"'{name}", "6")
    assert r"=A\_1 \& \<b\>\|50%" in outcome.out
    latex = (tmp_path / "own.tex").read_text()
    assert r"=A\_1 \& \textless{}b\textgreater{}\textbar{}50\%" in latex


def test_a_run_stops_once_it_fits_and_one_that_never_does_is_marked(cli, small, tmp_path):
    table = {
        "title": "T",
        "columns": ["accuracy", "fit"],
        "measures": ["accuracy", "training_accuracy"],
        "recipes": {"default": {"seeds": [0], "until_fitted": 0.3}},
        "runs": {"learns": "-c finetune.yaml", "stuck": "-c finetune.yaml --model.lr 1e-30"},
        "rows": {"learns": ["learns"] * 2, "stuck": ["stuck"] * 2},
    }
    (path := tmp_path / "own.yaml").write_text(yaml.safe_dump(table))
    outcome = cli("reproduce", path, *small, "--trainer.max_epochs=6", "--out", tmp_path)
    assert "more than 30%" in outcome.out and "for 6 epochs" in outcome.out, outcome.err

    learns, stuck = (
        [float(row["train/accuracy"]) for row in rows(tmp_path / f"seed0/{name}/metrics.csv")]
        for name in table["runs"]
    )
    assert max(learns[:-1], default=0) <= 0.3 < learns[-1] and len(learns) < len(stuck) == 6
    cells = measured(tmp_path, "own")
    assert float(cells[1]["final"]) == pytest.approx(100 * learns[-1], abs=1e-3)
    assert ["did not fit" in cell["note"] for cell in cells] == [False, False, True, True]
    assert ResultsTable.read(tmp_path / "own.table.json").unfitted == ["stuck"]


def test_a_finished_run_no_longer_needs_its_starting_weights(cli, small, trained, tmp_path):
    weights = shutil.copy(trained / "last.ckpt", tmp_path / "start.ckpt")
    runs = {"one": f"-c probe.yaml --model.weights {weights}"}
    table = tmp_path / "own.yaml"
    table.write_text(yaml.safe_dump({"title": "T", "runs": runs, "rows": {"probe": ["one"]}}))
    command = ["reproduce", table, *small, "--out", tmp_path / "out", "--json"]

    cells = cli(*command).json
    weights.unlink()
    assert cli(*command).json == cells
    cli(*command, "--seeds", 0, 1).refused("the run one", weights)


def test_with_all_windows_an_epoch_has_each_once(cli, small):
    flags = ["--data.windows=all", "--data.batch_size=1", "--trainer.max_epochs=1", "--json"]
    assert cli("fit", *small, *flags).json["steps"] == 3 * (5 + 6 + 7)


def test_the_batch_script_gives_each_task_of_an_array_its_part(tmp_path):
    (tmp_path / "motion-pde").symlink_to(shutil.which("echo"))
    variables = {"PATH": str(tmp_path), "SLURM_ARRAY_TASK_COUNT": "5", "SLURM_ARRAY_TASK_ID": "3"}
    command = [shutil.which("bash"), MAKEFILE.parent / "cluster/table.sbatch", "table2"]
    words = subprocess.check_output(command, env=variables).decode().split()
    options = COMMANDS[words[0]].parse(words[1:])
    assert (options.table, options.part, options.parts) == ("table2", 3, 5)


def test_make_passes_its_variables_on():
    variables = ["RECIPE=paper", "SEEDS=0 1", "FRAMES=4 8", "OUT=my tables"]
    command = [
        "make",
        "-f",
        MAKEFILE,
        "-n",
        "-o",
        ".venv/installed",
        "reproduce-table2",
        *variables,
    ]
    words = " ".join(subprocess.check_output(command, text=True).replace("\\", "").split())
    assert 'reproduce table2 --recipe "paper" --seeds 0 1 --columns 4 8 --out "my tables"' in words


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["table11"], "table11: no such table"),
        (["table2", "--recipe", "quick"], "default or paper or best"),
        (["table2", "--columns", 5], "4, 8, 12, 16, 24"),
        (["table2", "--data.val_subjects=[1]"], "does not apply"),
        (["table2", "--seed", 0], "It has --seeds"),
        (["table2", "--model.mask_ration=1"], "Did you mean --model.mask_ratio"),
        (["table2", "--seeds", 0, "--data.frames=8"], "--data.frames"),
        (["table2", "--seeds", 0, "--model.pde_weight=1"], "--model.pde_weight does not apply"),
        (["table2", "--data={val_subjects: [1]}"], "--data.val_subjects does not apply"),
        (["few-labels", "--data.labels_per_class=2"], "is what this table varies"),
        (["table2", "--dry_run", "--collect"], "not allowed with"),
        (["table2", "--parts=2", "--part=2"], "--part"),
        (["table2", "--seeds", 0], "Depth.rar"),
    ],
)
def test_mistakes_are_named_before_anything_runs(cli, tmp_path, arguments, words):
    cli("reproduce", *arguments, "--out", tmp_path / "out").refused(words)
    assert not (tmp_path / "out").exists()
