"""What the commands and a Trainer do about leaks, and about data that has changed."""

import json
import shutil
from functools import partial

import lightning as L
import numpy as np
import pytest
from own import depth_of, write_one, write_own, write_pngs
from recordings import moving_block, write, write_msr
from runs import rows
from skeletons import person
from torch.utils.data import DataLoader, Subset

from datamodules import SkeletonDataModule
from lightning_app import InputError, SkeletonClassifier, SkeletonDetector
from lightning_app.checkpoint import Checkpoint
from lightning_app.report.results import result_section
from lightning_app.report.studies import comparison_section

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

SAME_PEOPLE = "The same people may be on both sides"
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
Trainer = partial(L.Trainer, max_steps=1, accelerator="cpu", enable_model_summary=False, **QUIET)


def test_a_model_is_not_scored_on_its_training_recordings_as_a_folder(cli, trained, tmp_path):
    take = write_pngs(tmp_path / "test/hammer/take", moving_block(3, 2, frames=9))
    flags = ["--ckpt_path", trained / "last.ckpt", "-c", "depth-folder.yaml"]
    cli("test", *flags, "--data.root", tmp_path).refused("trained on 1 of the 1", take, "predict")
    assert cli("predict", "--ckpt_path", trained / "last.ckpt", take).status == 0


def test_the_shipped_model_knows_what_it_has_seen(cli, msr_root, tmp_path):
    [seen] = Checkpoint.read("msr").provenance.seen
    assert len({*seen["marks"]}) == len({*seen["frame_signatures"]}) == 270 and seen["root"] is None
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
    assert "may_share_people" not in result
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


def write_people(root, sides, named=True, trim=0):
    """Write two actions by each subject in `sides`, which maps their numbers to their splits."""
    root.mkdir()
    lines = ["path,label,split,subject" if named else "path,label,split"]
    for subject, side in sides.items():
        for action in (1, 2):
            name = f"{action}-{subject}.npy"
            np.save(root / name, person(action, subject)[trim:])
            lines.append(f"{name},action {action},{side}" + (f",{subject}" if named else ""))
    (root / "labels.csv").write_text("\n".join(lines))
    return root


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """Two DataModules. The second validates and tests on trimmed copies of the first's training."""
    home = tmp_path_factory.mktemp("people")
    first = write_people(home / "first", {1: "train", 2: "train", 3: "test"})
    second = write_people(home / "second", {1: "train", 2: "test", 4: "train"}, trim=1)
    return SkeletonDataModule(root=first), SkeletonDataModule(root=second, val_subjects=[1])


@pytest.mark.parametrize("by_hand", [False, True], ids=["fit on a module", "fit on a loader"])
def test_seen_recordings_are_refused_in_any_mix_of_datamodules_and_loaders(modules, by_hand):
    first, second = modules
    task, trainer = SkeletonClassifier(), Trainer()
    trainer.fit(task, first.train_dataloader() if by_hand else first)
    assert task.provenance.seen[0]["subjects"] == ["1", "2"]

    part = DataLoader(Subset(second.test_dataloader().dataset, [0]), batch_size=None)
    for scorer in (trainer, Trainer()):  # the first may remember a DataModule
        for given in (second.test_dataloader(), [second.test_dataloader()], part, second):
            with pytest.raises(InputError, match="trained on 2 of the 2 test recordings"):
                scorer.test(task, given)
        for given in (second.val_dataloader(), second):
            with pytest.raises(InputError, match="trained on 2 of the 2 val recordings"):
                scorer.validate(task, given)

    # The Trainer now remembers the DataModule that was refused.
    by_loader = trainer.test(task, first.test_dataloader(), verbose=False)
    assert by_loader == trainer.test(task, first, verbose=False)


def test_a_fit_goes_by_its_loader_and_not_by_the_trainers_last_datamodule(modules):
    first, second = modules
    trainer = Trainer()
    trainer.test(SkeletonClassifier(), first, verbose=False)
    trainer.fit(task := SkeletonClassifier(), second.train_dataloader())
    assert [stage["subjects"] for stage in task.provenance.seen] == [["4"]]


def test_a_fit_is_not_monitored_on_another_datamodules_copies(modules):
    first, second = modules
    with pytest.raises(InputError, match="trained on 2 of the 2 val recordings"):
        Trainer().fit(SkeletonClassifier(), first.train_dataloader(), second.val_dataloader())


def test_a_loader_is_refused_for_the_wrong_job_or_if_it_hides_its_recordings(modules):
    data, _ = modules
    with pytest.raises(InputError, match="are scored"):
        Trainer().test(SkeletonClassifier(), data.train_dataloader())
    with pytest.raises(InputError, match="is trained on"):
        Trainer().fit(SkeletonClassifier(), data.test_dataloader())

    task = SkeletonClassifier(2, clip_shape=data.clip_shape)
    with pytest.raises(InputError, match="hides which recordings"):
        Trainer().test(task, DataLoader(list(data.test_dataloader()), batch_size=None))
    with pytest.raises(InputError, match="hides which recordings"):
        Trainer().fit(task, DataLoader(list(data.train_dataloader()), batch_size=None))


def test_a_detectors_loaders_are_checked_as_its_datamodule_is(tmp_path):
    def sessions(name, trained, tested, end):
        root = tmp_path / name
        root.mkdir()
        np.save(root / "1.npy", person(1, trained, 60))
        np.save(root / "2.npy", person(1, tested, 60)[1:])
        lines = f"path,label,split,start,end\n1.npy,a,train,10,{end}\n2.npy,a,test,10,{end}"
        (root / "labels.csv").write_text(lines)
        return SkeletonDataModule(root=root, untrimmed=True)

    task, trainer, data = SkeletonDetector(), Trainer(), sessions("first", 1, 2, end=30)
    trainer.fit(task, data.train_dataloader())
    assert trainer.test(task, data.test_dataloader(), verbose=False)[0]["test/accuracy"] >= 0
    with pytest.raises(InputError, match="trained on 1 of the 1"):
        trainer.test(task, sessions("copy", 3, 1, end=30).test_dataloader())
    with pytest.raises(InputError, match="trained with the durations"):
        trainer.test(task, sessions("longer", 3, 4, end=50).test_dataloader())


def test_a_trainers_log_says_when_no_subject_is_known(modules, tmp_path, caplog):
    nameless = SkeletonDataModule(root=write_people(tmp_path / "a", {5: "train", 6: "test"}, False))
    named, _ = modules
    task, trainer = SkeletonClassifier(), Trainer()
    trainer.fit(task, named)
    assert "test/may_share_people" not in trainer.test(task, named, verbose=False)[0]
    assert SAME_PEOPLE not in caplog.text

    assert trainer.test(task, nameless.test_dataloader(), verbose=False)[0]["test/may_share_people"]
    assert SAME_PEOPLE in caplog.text

    Trainer().fit(task, nameless)
    assert trainer.test(task, named, verbose=False)[0]["test/may_share_people"]


@pytest.fixture(scope="module")
def nameless(tmp_path_factory):
    """The arguments of a one-step run on recordings that name no subjects."""
    root = write_people(tmp_path_factory.mktemp("own") / "data", {1: "train", 2: "test"}, False)
    configs = ["-c", "skeleton-folder.yaml", "-c", "finetune.yaml"]
    return [*configs, f"--data.root={root}", "--trainer.max_epochs=1"]


def test_a_run_with_no_subjects_says_so_beside_its_score(cli, nameless, tmp_path):
    headline = cli("fit", *nameless, "--run_dir", tmp_path).out.splitlines()[0]
    assert "accuracy" in headline and SAME_PEOPLE in headline
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["may_share_people"] is True
    assert SAME_PEOPLE in cli("test", "--ckpt_path", tmp_path / "last.ckpt").out

    assert SAME_PEOPLE in result_section(result).text
    assert SAME_PEOPLE in comparison_section([tmp_path, tmp_path]).text


@pytest.mark.slow
def test_repeats_and_tables_with_no_subjects_say_so(cli, nameless, tmp_path):
    assert SAME_PEOPLE in cli("repeat", *nameless, "--seeds", 0, "--run_dir", tmp_path / "runs").out
    assert json.loads((tmp_path / "runs/repeats.json").read_text())["may_share_people"] is True

    table = {"title": "Own", "runs": {"own": " ".join(nameless)}, "rows": {"Own": ["own"]}}
    (tmp_path / "own.yaml").write_text(json.dumps(table))
    assert SAME_PEOPLE in cli("reproduce", tmp_path / "own.yaml", "--out", tmp_path / "table").out
    assert SAME_PEOPLE in rows(tmp_path / "table/own.csv")[0]["note"]
