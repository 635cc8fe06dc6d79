"""What the commands do about leaks and about data that has changed."""

import json
import shutil

from own import depth_of, write_one, write_own, write_pngs
from recordings import moving_block, write, write_msr
from runs import rows

from lightning_app.checkpoint import Checkpoint


def test_a_model_is_not_scored_on_its_training_recordings_as_a_folder(cli, trained, tmp_path):
    take = write_pngs(tmp_path / "test/hammer/take", moving_block(3, 2, frames=9))
    flags = ["--ckpt_path", trained / "last.ckpt", "-c", "depth-folder.yaml"]
    cli("test", *flags, "--data.root", tmp_path).refused("trained on 1 of the 1", take, "predict")
    assert cli("predict", "--ckpt_path", trained / "last.ckpt", take).status == 0


def test_the_shipped_model_knows_what_it_has_seen(cli, msr_root, tmp_path):
    [seen] = Checkpoint.read("msr").provenance.seen
    assert len({*seen["marks"]}) == 270 and seen["root"] is None
    flags = ["--model.weights=msr", "--data.val_subjects=[1,2]", "--run_dir", tmp_path / "run"]
    cli("fit", "-c", "msr-best.yaml", "--data.root", msr_root, *flags).refused("subjects 1, 2")
    assert not (tmp_path / "run").exists()


def test_a_result_names_its_subjects_and_the_copies_that_were_left_out(cli, small_yaml, tmp_path):
    root, lines = write_own(tmp_path / "data", "depth"), ["path,label,subject"]
    write_pngs(root / "train/right/again", depth_of(1, 3))
    lines += ["train/right/again,right,anna"]
    for label in ("right", "Left"):
        lines += [f"train/{label}/take1,{label},anna", f"test/{label}/take3,{label},P128"]
    (root / "labels.csv").write_text("\n".join(lines))
    run = tmp_path / "run"
    fit = ["fit", "-c", "depth-folder.yaml", "-c", small_yaml, "--data.root", root, "--json"]
    result = cli(*fit, "--run_dir", run).json
    assert result["data"]["copies_left_out"] == [str(root / "train/right/again")]
    assert {row["subject"] for row in rows(run / "probabilities.csv")} == {"P128"}
    write_one("depth", root / "train/Left/take1", 2, 7)
    cli(*fit, "--run_dir", run).refused("other recordings", "changed: train/Left/take1")


def test_a_finished_run_goes_by_its_files_and_not_by_its_split(cli, trained, tmp_path):
    other = shutil.copytree(trained, tmp_path / "other")
    result = json.loads((other / "result.json").read_text())
    result["data"]["fingerprint"] = "of another split"
    (other / "result.json").write_text(json.dumps(result))
    command = ["fit", "-c", other / "config.yaml", "--run_dir", other]
    assert "already finished" in cli(*command).err
    root = write_msr(tmp_path / "data", subjects=(1, 2, 3, 6))
    cli(*command, "--data.root", root).refused("removed: a01_s07_e01_sdepth.mat")


def test_the_caches_are_listed_and_pruned(cli, tmp_path):
    home = ["--data.cache_dir", tmp_path / "cache", "--json"]
    for action in (1, 2):
        write(tmp_path / "data/a01_s01_e01.bin", moving_block(action))
        assert cli("prepare", "-c", "msr.yaml", "--data.root", tmp_path / "data", *home).json
    [before] = cli("cache", *home).json["caches"]
    assert before["roots"] == [str(tmp_path / "data")] and "outdated" in cli("cache", *home[:2]).out
    pruned = cli("cache", "--prune", *home).json
    assert pruned["freed"] == before["outdated"] == before["size"] - pruned["caches"][0]["size"] > 0
    cli("cache", "--data.cache_dir", tmp_path / "absent").refused("absent is not a folder")
