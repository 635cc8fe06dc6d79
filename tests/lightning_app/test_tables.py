import json
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from recordings import write_msr
from runs import ended, rows, started, wait_for

from datamodules.errors import InputError
from lightning_app.arguments import Experiment, parse_command_line
from lightning_app.commands.reproduce import own_part
from lightning_app.experiments.jobs import slots
from lightning_app.experiments.reproduction import Reproduction
from lightning_app.experiments.results_table import Cell, ResultsTable
from lightning_app.experiments.table import read_table
from lightning_app.shipped import TABLES
from lightning_app.storage.checkpoints import read_checkpoint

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
        wait_for(process, "5 of 5 runs are to do, 2 at a time: about")
        wait_for(process, f"Starting {out}/seed0/finetune-4")
        process.terminate()
        assert ended(process)[0] == 128 + signal.SIGTERM
    pretrained = (out / "seed0/pretrain/last.ckpt").stat()
    outcome = cli(*table2, "--seeds", 0, "--out", out)
    assert outcome.status == 0 and " of 5 runs are to do" in outcome.err, outcome.err
    assert (out / "seed0/pretrain/last.ckpt").stat().st_mtime_ns == pretrained.st_mtime_ns
    assert outcome.out.strip() == (out / "table2.md").read_text().strip()
    return out


def measured(out, name="table2"):
    ours = [row for row in rows(out / f"{name}.csv") if row["source"] == "measured"]
    return [row for row in ours if "from scratch" not in row["method"]]


def test_every_column_is_finetuned_from_the_one_pretraining(finished):
    pretrained = read_checkpoint(finished / "seed0/pretrain/last.ckpt")
    for frames in (4, 8):
        finetuned = read_checkpoint(finished / f"seed0/finetune-{frames}/last.ckpt")
        assert finetuned.provenance.started_from == pretrained.digest()
        assert finetuned.data["frames"] == frames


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
    digests = {read_checkpoint(run / "last.ckpt").digest() for run in (trained, tmp_path)}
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


def test_a_flag_leaves_alone_what_makes_a_row_what_it_is():
    flags = ["--model.backbone=motion_pde.baselines.PointNet2", "--model.backbone_args.narrowing=4"]
    work = work_of("table9", "default", flags=flags)
    backbones = [
        work.job(r, 0).stages[0][0].model["backbone"] for r in ("scratch", "small-transformer")
    ]
    assert backbones == ["motion_pde.baselines.PointNet2", "motion_pde.baselines.PSTTransformer"]
    methods = [cell.method for cell in work.results().cells]
    assert methods[0] == "PointNet2's encoder" and methods[2] == "PST-Transformer, small"
    work = work_of("skeleton", "default", flags=["--trainer.max_epochs", "3"])
    runs = work.job("utd-nearest", 0), work.job("utd-untrained-nearest", 0)
    assert [job.stages[0][0].trainer["max_epochs"] for job in runs] == [3, 0]


def test_the_encoders_shape_goes_only_to_the_runs_without_a_backbone():
    flags = ["--model.encoder.radii=[1,2,3]"]
    work = work_of("table9", "reduced", flags=flags)
    ours, theirs = (work.job(run, 0) for run in ("scratch", "small-transformer"))
    assert ours.stages[0][0].model["encoder"]["radii"] == [1, 2, 3]
    assert theirs.stages and not any("encoder" in key for key in theirs.experiment.keys)
    with pytest.raises(InputError, match="radii applies to none"):
        work_of("table8", "reduced", flags=[*flags, "--config=pstnet.yaml"]).check()


def test_a_users_file_does_not_take_a_rows_backbone_away(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "model: {backbone: null, encoder: {radii: [1,2,3]}}"
    )
    work = work_of("table9", "reduced", flags=[f"--config={path}", "--config=narrow.yaml"])
    ours, theirs = (work.job(run, 0).stages[0][0].model for run in ("scratch", "small-transformer"))
    assert ours["encoder"]["radii"] == [1, 2, 3] and not ours["backbone"]
    assert theirs["backbone"] == "motion_pde.baselines.PSTTransformer"


def test_a_users_file_overrules_the_recipes_flags_and_not_a_runs_own(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("{data: {points: 96, frames: 6}, model: {lr: 0.5}}")
    flags = [f"--config={path}"]
    [(config, _)] = work_of("backbones", "default", flags=flags).job("pstnet", 0).stages
    assert (config.data["points"], config.data["frame_stride"], config.model["lr"]) == (96, 2, 0.5)
    [(config, _)] = work_of("table2", "default", flags=flags).job("scratch-4", 0).stages
    assert config.data["frames"] == 4


def backbones_of(work):
    return {job.folder.name: job.stages[0][0].model["backbone"] for job in work.jobs()}


def test_a_users_backbone_takes_one_row_of_the_backbones_and_a_name_of_its_own():
    work = work_of("backbones", "default", flags=["--config=pstnet.yaml"])
    work.columns, usual = ["accuracy"], backbones_of(work_of("backbones", "default"))
    work.check()
    assert backbones_of(work) == usual | {"motion-pointnet": usual["pstnet"]}
    methods = [cell.method for cell in work.results().cells]
    assert methods == ["PSTNet, in place of Motion PointNet", *[*work.rows][1:]]


def test_a_backbone_of_one_stage_renames_its_rows_and_a_recipes_backbone_stays(tmp_path):
    staged = {"stages": {"finetune": {"model": {"backbone": "motion_pde.baselines.PointNet2"}}}}
    (path := tmp_path / "mine.yaml").write_text(yaml.safe_dump(staged))
    work = work_of("table9", "default", flags=[f"--config={path}"])
    work.recipe.runs["finetune-24"] = "-c pstnet.yaml"
    assert backbones_of(work)["finetune-24"] == "motion_pde.baselines.PSTNet"
    methods = [cell.method for cell in work.results().cells]
    assert methods[:2] == ["PointNet2's encoder", "Motion PointNet's encoder, pretrained"]


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        ("skeleton-few-labels", "model: {backbone: a.B}", "mine.yaml applies to none"),
        ("table9", "{model: {backbone: a.B}, data: {points: 9}}", "data.points would miss"),
        ("table8", "model: {encoder: {radii: [1,2,3]}}", "radii has no effect beside a backbone"),
    ],
)
def test_a_file_that_would_miss_its_runs_is_refused(tmp_path, table, settings, words):
    (path := tmp_path / "mine.yaml").write_text(settings)
    flags = ["--config=pstnet.yaml"] * (table == "table8") + [f"--config={path}"]
    with pytest.raises(InputError, match=words):
        work_of(table, "default", flags=flags).check()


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


@pytest.mark.parametrize(
    ("values", "shown"), [((0.52, 8.284), ["0.52", "8.28"]), ((0.0123, 0.127), ["0.012", "0.127"])]
)
def test_a_small_figure_keeps_two_digits(values, shown):
    cells = [Cell(str(value), "measured", "G", value) for value in values]
    table = ResultsTable("Costs", "column", {"G": "multiply_adds"}, cells, "")
    assert [row[2] for row in table.grid()[1:]] == shown


def work_of(name, recipe, seeds=(0,), flags=()):
    table, given = read_table(name), Experiment.parse(["fit", *flags])
    return Reproduction(table, recipe, seeds, table.columns, given, Path("nowhere"))


def test_tables_that_share_a_run_agree_on_it_and_every_run_is_valid():
    jobs = {}
    for name in (path.stem for path in TABLES.folder.glob("*.yaml")):
        for recipe in read_table(name).recipes:
            for job in work_of(name, recipe).jobs():
                assert jobs.setdefault((recipe, job.folder), job) == job
    assert len(jobs) > 60 and all(job.stages for job in jobs.values())


def test_the_paper_recipe_is_the_authors_protocol():
    work = work_of("table2", "paper")
    [(pretrain, _)], [(finetune, _)] = (work.job(r, 0).stages for r in ("pretrain", "finetune-8"))
    for config in (pretrain, finetune):
        data, changes = config.data, config.data["augmentation"]
        assert (data["windows"], data["normalisation"]) == ("all", "clip")
        assert config.model["optimiser"] == "sgd"
        assert [name for name, limit in changes.items() if limit] == ["scale"]
        assert config.model["encoder"]["radii"] == [0.2, 0.4, 0.4]
    assert (pretrain.data["frames"], finetune.data["frames"], len(work.recipe.seeds)) == (24, 8, 10)
    assert (pretrain.trainer["max_epochs"], finetune.trainer["max_epochs"]) == (200, 50)
    [(utd, _)] = work_of("table7", "paper").job("utd", 0).stages
    assert len(utd.model["encoder"]["centres"]) == 5


def test_the_best_recipe_has_a_row_of_its_own_and_no_pretraining():
    work = work_of("table2", "best")
    configs = [job.stages[0][0] for job in work.jobs()]
    assert [config.data["frames"] for config in configs] == [24, 16, 12, 8, 4]
    assert all(c.model["temporal_head"] and not c.data["as_published"] for c in configs)
    assert [*work.rows] == ["Motion PointNet, best recipe"] and len(work.recipe.seeds) == 5
    assert not any("best" in run for run in work_of("table2", "default").runs())


def test_with_all_windows_an_epoch_has_each_once(cli, small):
    flags = ["--data.windows=all", "--data.batch_size=1", "--trainer.max_epochs=1", "--json"]
    assert cli("fit", *small, *flags).json["steps"] == 3 * (5 + 6 + 7)


def test_the_parts_of_an_array_cover_the_jobs_and_wait_for_no_other():
    jobs = work_of("table10", "default", seeds=(0, 1)).jobs()
    parts = [own_part(jobs, part, 5) for part in range(5)]
    assert sorted(job.folder for part in parts for job in part) == sorted(j.folder for j in jobs)
    assert all(job.after in [None, *part] for part in parts for job in part)


def test_the_batch_script_gives_each_task_of_an_array_its_part(tmp_path):
    (tmp_path / "motion-pde").symlink_to(shutil.which("echo"))
    variables = {"PATH": str(tmp_path), "SLURM_ARRAY_TASK_COUNT": "5", "SLURM_ARRAY_TASK_ID": "3"}
    command = [shutil.which("bash"), MAKEFILE.parent / "cluster/table.sbatch", "table2"]
    words = subprocess.check_output(command, env=variables).decode().split()
    _, options = parse_command_line(words)
    assert (options.table, options.part, options.parts) == ("table2", 3, 5)


def test_each_visible_gpu_takes_one_job(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    jobs = [SimpleNamespace(needs_gpu=True)]
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(jobs)] == ["3", "5"]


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
    cli("reproduce", path, *flags, "--config=pstnet.yaml").refused("widths applies to none")


def test_inference_is_timed_and_the_hardware_named(cli, small_yaml, tmp_path):
    table = {"title": "T", "measures": ["milliseconds"], "models": {"ours": "-c msr.yaml"}}
    (path := tmp_path / "own.yaml").write_text(yaml.safe_dump(table))
    outcome = cli("reproduce", path, "-c", small_yaml, "--out", tmp_path)
    assert float(measured(tmp_path, "own")[0]["final"]) > 0 and "in float32 on" in outcome.out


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
        (["table2", "--seeds", 0, "--model.pde_weight=1"], "applies to none"),
        (["table2", "--parts=2", "--part=2"], "--part"),
        (["table2", "--seeds", 0], "Depth.rar"),
    ],
)
def test_mistakes_are_named_before_anything_runs(cli, tmp_path, arguments, words):
    cli("reproduce", *arguments, "--out", tmp_path / "out").refused(words)
    assert not (tmp_path / "out").exists()
