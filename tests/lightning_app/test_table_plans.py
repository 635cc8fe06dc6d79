"""Which settings each run of a table gets, as `reproduce --dry_run --json` prints them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from skeletons import person

from lightning_app.bundled import TABLES

BASELINES = "motion_pde.baselines"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def dry_run(cli):
    def outcome(table, *flags):
        return cli("reproduce", table, "--seeds", 0, "--dry_run", "--json", *flags)

    return outcome


@pytest.fixture(scope="module")
def configs(dry_run):
    """Returns the config of each of a table's runs with seed 0, by the run's name."""
    return lambda *arguments: {run["name"]: run["config"] for run in dry_run(*arguments).json}


@pytest.fixture(scope="module")
def methods(cli):
    """Returns the names of the measured rows of a table, of which nothing has been run."""

    def names(table, *flags):
        cells = cli("reproduce", table, "--seeds", 0, "--collect", "--json", *flags).json
        return list(dict.fromkeys(c["method"] for c in cells if c["source"] == "measured"))

    return names


def written(name, content):
    text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
    Path(name).write_text(text)
    return name


def shipped(table):
    return yaml.safe_load(TABLES.find(table).read_text())


def one_run(line, **more):
    """Write a table of the single run `one`, and return its file's name."""
    return written("own.yaml", {"title": "T", "runs": {"one": line}, "rows": {"A": ["one"]}} | more)


def backbones(configs):
    return {name: config["model"]["backbone"] for name, config in configs.items()}


# The shipped tables


def test_a_plan_names_each_runs_folder_and_the_run_that_it_starts_from(dry_run):
    pretrain, finetune = dry_run("table7", "--out=out").json
    assert (pretrain["folder"], pretrain["after"]) == ("out/seed0/utd-pretrain", None)
    assert (finetune["folder"], finetune["after"]) == ("out/seed0/utd", pretrain["folder"])
    assert Path(finetune["config"]["model"]["weights"]).parent == Path(finetune["after"]).absolute()
    assert not (pretrain["finished"] or finetune["finished"] or Path("out").exists())


@pytest.mark.slow
def test_tables_that_share_a_run_agree_on_it_and_every_run_is_valid(dry_run):
    # The hands of the table `unknown` are no built-in data set, so their classes must be read.
    Path("hands").mkdir()
    table = ["path,label,subject"]
    for label, subject in np.ndindex(4, 2):
        np.save(f"hands/{label}-{subject}.npy", person(label, subject))
        table.append(f"{label}-{subject}.npy,gesture {label},{subject + 1}")
    Path("hands/labels.csv").write_text("\n".join(table))
    shutil.make_archive("data/shrec17/skeleton", "zip", "hands")

    runs = {}
    for path in TABLES.files:
        for recipe in shipped(path.stem).get("recipes", ["default"]):
            for run in dry_run(path.stem, "--recipe", recipe).json:
                assert runs.setdefault(run["folder"], run) == run
    assert len(runs) > 60


def test_the_paper_recipe_is_the_authors_protocol(cli, configs):
    plan = cli("reproduce", "table2", "--recipe=paper", "--columns=8", "--dry_run", "--json").json
    pretrain, finetune = (run["config"] for run in plan[:2])
    assert len({run["config"]["seed_everything"] for run in plan}) == 10
    for config in (pretrain, finetune):
        data, model = config["data"], config["model"]
        assert (data["windows"], data["normalisation"]) == ("all", "clip")
        assert [name for name, limit in data["augmentation"].items() if limit] == ["scale"]
        assert (model["optimiser"], model["encoder"]["radii"]) == ("sgd", [0.2, 0.4, 0.4])
    assert (pretrain["data"]["frames"], pretrain["trainer"]["max_epochs"]) == (24, 200)
    assert (finetune["data"]["frames"], finetune["trainer"]["max_epochs"]) == (8, 50)
    assert len(configs("table7", "--recipe=paper")["utd"]["model"]["encoder"]["centres"]) == 5


def test_table_2_scores_every_epoch_at_24_frames(configs):
    runs = configs("table2").items()
    dense = {name for name, run in runs if run["trainer"]["check_val_every_n_epoch"] == 1}
    assert dense == {"scratch-24", "finetune-24"}


def test_the_best_recipe_has_a_row_of_its_own_and_no_pretraining(configs, methods):
    best = configs("table2", "--recipe=best").values()
    assert [config["data"]["frames"] for config in best] == [24, 16, 12, 8, 4]
    assert all(c["model"]["temporal_head"] and not c["data"]["as_published"] for c in best)
    assert methods("table2", "--recipe=best") == ["Motion PointNet, best recipe"]
    assert len(shipped("table2")["recipes"]["best"]["seeds"]) == 5
    assert not any("best" in name for name in configs("table2"))


def test_the_parts_of_an_array_cover_the_runs_and_wait_for_no_other(dry_run):
    table = ["table10", "--seeds", 0, 1]
    parts = [dry_run(*table, "--parts=5", f"--part={part}").json for part in range(5)]
    folders = [[run["folder"] for run in part] for part in parts]
    assert sorted(f for own in folders for f in own) == sorted(
        run["folder"] for run in dry_run(*table).json
    )
    for part, own in zip(parts, folders, strict=True):
        assert all(run["after"] in [None, *own] for run in part)


# Which setting wins


def test_a_users_flag_leaves_a_runs_own_flag_alone(configs):
    runs = configs("skeleton", "--columns", "UTD nearest", "--trainer.max_epochs", 3)
    assert runs["utd-nearest"]["trainer"]["max_epochs"] == 3
    assert runs["utd-untrained-nearest"]["trainer"]["max_epochs"] == 0


def test_a_users_file_overrules_the_recipes_flags_and_not_a_runs_own(configs):
    mine = written("mine.yaml", "{data: {points: 96, frames: 6}, model: {lr: 0.5}}")
    pstnet = configs("backbones", "-c", mine)["pstnet"]
    assert (pstnet["data"]["points"], pstnet["data"]["frame_stride"]) == (96, 2)
    assert pstnet["model"]["lr"] == 0.5
    assert configs("table2", "--columns=4", "-c", mine)["scratch-4"]["data"]["frames"] == 4


def test_a_file_may_not_change_the_frames_of_a_column(dry_run):
    mine = written("mine.yaml", "data: {frames: 6}")
    dry_run("table2", "-c", mine).refused("the column 24 would have 6")


def test_a_recipes_entry_replaces_a_runs_own_flag(configs):
    runs = configs("table9")
    assert runs["scratch"]["data"]["as_published"]
    assert not runs["small-transformer"]["data"]["as_published"]


def test_a_run_takes_its_network_from_the_run_that_it_starts_from(configs):
    runs = {"first": "-c pretrain.yaml -c pointnet2.yaml", "one": "-c probe.yaml"}
    table = one_run("", runs=runs, weights={"one": "first"})
    assert backbones(configs(table, "-c", "msr.yaml"))["one"] == f"{BASELINES}.PointNet2"


# A user's backbone


def test_a_users_backbone_takes_only_the_rows_without_one_and_is_named(configs, methods):
    flags = [f"--model.backbone={BASELINES}.PointNet2", "--model.backbone_args.narrowing=4"]
    runs = configs("table9", *flags)
    assert backbones(runs)["scratch"] == f"{BASELINES}.PointNet2"
    assert backbones(runs)["small-transformer"] == f"{BASELINES}.PSTTransformer"
    assert "narrowing" not in runs["small-transformer"]["model"]["backbone_args"]
    assert methods("table9", *flags)[:3] == [
        "Motion PointNet's encoder (PointNet2)",
        "Motion PointNet's encoder, pretrained (PointNet2)",
        "PST-Transformer, small",
    ]


def test_a_users_backbone_takes_one_row_of_the_backbones_and_a_name_of_its_own(configs, methods):
    usual, flags = configs("backbones"), ["--columns=accuracy", "--config=pstnet.yaml"]
    changed = configs("backbones", *flags)
    assert changed.pop("motion-pointnet")["model"]["backbone"] == f"{BASELINES}.PSTNet"
    assert changed == {name: usual[name] for name in usual if name != "motion-pointnet"}
    others = list(shipped("backbones")["rows"])[1:]
    assert methods("backbones", *flags) == ["Motion PointNet (PSTNet)", *others]


def test_a_backbone_of_one_stage_renames_its_rows_and_a_recipes_backbone_stays(configs, methods):
    staged = {"stages": {"finetune": {"model": {"backbone": f"{BASELINES}.PointNet2"}}}}
    table = shipped("table9")
    table["recipes"]["default"]["runs"]["finetune-24"] = "-c pstnet.yaml"
    arguments = [written("own.yaml", table), "-c", written("mine.yaml", staged)]

    assert backbones(configs(*arguments))["finetune-24"] == f"{BASELINES}.PSTNet"
    names = ["Motion PointNet's encoder (PointNet2)", "Motion PointNet's encoder, pretrained"]
    assert methods(*arguments)[:2] == names


def test_a_row_is_named_after_a_backbone_that_comes_with_its_starting_weights(methods):
    staged = {"stages": {"pretrain": {"model": {"backbone": f"{BASELINES}.PointNet2"}}}}
    assert methods("table7", "-c", written("mine.yaml", staged)) == ["Motion PointNet (PointNet2)"]


def test_a_users_file_does_not_take_a_rows_backbone_away(configs):
    mine = written("mine.yaml", "model: {backbone: null, encoder: {radii: [1,2,3]}}")
    runs = configs("table9", "--recipe=reduced", "-c", mine, "-c", "narrow.yaml")
    ours, theirs = runs["scratch"]["model"], runs["small-transformer"]["model"]
    assert ours["encoder"]["radii"] == [1, 2, 3] and not ours["backbone"]
    assert theirs["backbone"] == f"{BASELINES}.PSTTransformer"


def test_the_encoders_shape_needs_a_run_without_a_backbone(configs, dry_run):
    flags = ["--recipe=reduced", "--model.encoder.radii=[1,2,3]"]
    assert configs("table9", *flags)["scratch"]["model"]["encoder"]["radii"] == [1, 2, 3]
    dry_run("table8", *flags, "-c", "pstnet.yaml").refused("radii has no effect beside a backbone")


def test_a_recipes_encoder_gives_way_to_a_users_backbone(configs):
    runs = configs("table8", "--recipe=paper", "-c", "pstnet.yaml")
    assert set(backbones(runs).values()) == {f"{BASELINES}.PSTNet"}


# Mistakes


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (["skeleton-few-labels"], "model: {backbone: a.B}", "mine.yaml applies to none"),
        (["table9"], "{model: {backbone: a.B}, data: {points: 9}}", "data.points would miss"),
        (
            ["table8", "--config=pstnet.yaml"],
            "model: {encoder: {radii: [1,2,3]}}",
            "radii has no effect beside a backbone",
        ),
    ],
)
def test_a_file_that_would_miss_its_runs_is_refused(dry_run, arguments, settings, words):
    dry_run(*arguments, "-c", written("mine.yaml", settings)).refused(words)


def test_a_backbone_flag_that_would_miss_every_run_is_refused(dry_run):
    outcome = dry_run(one_run("-c msr.yaml -c pstnet.yaml"), "--model.backbone=a.B")
    outcome.refused("--model.backbone applies to none")


@pytest.mark.parametrize("flags", [[], ["--dry_run"], ["--dry_run", "--json"]])
def test_starting_weights_that_do_not_exist_are_refused(cli, small, flags):
    table = one_run("-c probe.yaml --model.weights absent.ckpt")
    cli("reproduce", table, *small, "--out=out", *flags).refused("the run one", "absent.ckpt")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "changes", "words"),
    [
        ("-c finetune.yaml --model.mask_ratio 1", {}, "the run one: --model.mask_ratio does not"),
        ("--run_dir elsewhere", {}, "a folder of its own"),
        ("--data.root 'open", {}, "No closing quotation"),
        ("", {"titel": "T"}, "own.yaml: there is no setting called titel"),
        ("", {"recipes": {"default": {"seed": [1]}}}, "the recipe default: there is no setting"),
        ("", {"recipes": {"default": {"skipped": ["two"]}}}, "no run is called two"),
        ("", {"rows": {"A": ["one", "one"]}}, "A needs 1 entries"),
        ("", {"rows": {}}, "either rows or models"),
        ("", {"weights": {"one": "one"}}, "which is no earlier run"),
        ("", {"runs": {"one": "", "../two": ""}}, "cannot be called ../two"),
        ("", {"latex_names": {"B": "b"}}, "B, which is no row"),
    ],
)
def test_a_mistake_in_a_tables_file_is_named(dry_run, line, changes, words):
    dry_run(one_run(line, **changes), "-c", "msr.yaml").refused(words)
