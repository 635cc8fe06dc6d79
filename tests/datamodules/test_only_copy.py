"""A cache that holds the only copy of a recording is never made worse, and never pruned."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from own import depth_of, joints_of, write_pngs
from runs import assert_same_run

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.cache.prune import list_caches, prune
from datamodules.errors import InputError

JOINTS = ["pelvis", "spine", "neck", "head", "right hand"]
NAMES = [f"{split}/{label}/{n}.csv" for split in ("train", "test") for label in "ab" for n in "12"]


def write_take(path, trial, joints=JOINTS):
    """Write a table of joints whose content depends on `trial`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    xyz = joints_of(trial=trial, joints=len(joints))
    header = ",".join(f"{joint}_{axis}" for joint in joints for axis in "xyz")
    np.savetxt(path, xyz.reshape(len(xyz), -1), "%.6g", ",", header=header, comments="")


def write_labels(root, names):
    rows = [f"{name},{name.split('/')[1]}" for name in names]
    (root / "labels.csv").write_text("\n".join(["path,label", *rows]))


def remove(root, names):
    for name in names:
        (root / name).unlink()


@pytest.fixture
def root(tmp_path):
    for trial, name in enumerate(NAMES):
        write_take(tmp_path / "data" / name, trial)
    return tmp_path / "data"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "cache"


def skeletons(root, home, **described):
    return SkeletonDataModule(described, root=root, cache_dir=home, frames=4)


def outcome_of(data):
    """Do what a run does with its data, and return all that decides the run's result."""
    loaders = data.train_dataloader(), data.test_dataloader()
    clips = [batch["clips"].numpy().tobytes() for loader in loaders for batch in loader]
    return data.settings.dataset, data.catalogue.fingerprint, clips


def run(root, home, **described):
    return outcome_of(skeletons(root, home, **described))


def shards(home):
    return set(home.glob("*/shard-*.h5"))


def forget_settings(home):
    """Leave a cache as the last release wrote it."""
    for path in home.glob("*/settings-*.json"):
        path.unlink()


def test_a_cache_stands_in_beside_the_labels_of_deleted_recordings(root, home):
    write_labels(root, NAMES)
    expected = run(root, home)
    remove(root, NAMES)
    assert run(root, home) == expected

    assert prune(home) == {}
    assert run(root, home) == expected
    assert [cache.only_copies for cache in list_caches(home)] == [len(NAMES)]


def test_labels_that_change_after_their_recordings_have_gone_are_refused(root, home):
    write_labels(root, NAMES)
    expected = run(root, home)
    remove(root, NAMES)
    write_labels(root, NAMES[1:])
    with pytest.raises(InputError, match=r"labels\.csv has changed since its recordings"):
        run(root, home)

    (root / "labels.csv").unlink()
    assert run(root, home) == expected


def test_labels_without_recordings_or_a_cache_are_named(root, home):
    write_labels(root, NAMES)
    remove(root, NAMES)
    with pytest.raises(InputError, match=r"holds no recording that labels\.csv lists"):
        run(root, home)


MISHAPS = {
    "a listed file is deleted": lambda root: (write_labels(root, NAMES), remove(root, NAMES[:1])),
    "a file is emptied": lambda root: (root / NAMES[0]).write_text(""),
    "a bad file is added": lambda root: (root / "train/a/3.csv").write_text("1,2\n3"),
    "a split is deleted": lambda root: shutil.rmtree(root / "train"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_command_that_fails_leaves_the_cache_as_good_as_it_was(root, home, mishap):
    expected = run(root, home)
    MISHAPS[mishap](root)
    with pytest.raises(InputError):
        run(root, home)

    prune(home)
    shutil.rmtree(root)
    prune(home)
    assert run(root, home) == expected


def test_a_recording_that_is_removed_on_purpose_leaves_the_run_and_stays_in_the_cache(root, home):
    whole = run(root, home)
    stored = shards(home)
    remove(root, NAMES[:1])
    for trial, name in enumerate(NAMES[1:], 100):  # so that no other recording needs the shard
        write_take(root / name, trial)
    smaller = run(root, home)

    shutil.rmtree(root)
    prune(home)
    assert stored < shards(home)
    assert run(root, home) == smaller != whole

    # The manual's way back to an earlier state.
    [earlier] = home.glob("*/index-earlier-*")
    earlier.replace(earlier.with_name(f"index-{earlier.name.split('-', 3)[3]}"))
    assert run(root, home) == whole


def test_a_damaged_shard_is_left_for_the_user_to_mend(root, home):
    expected = run(root, home)
    [shard] = shards(home)
    content = shard.read_bytes()
    shard.write_bytes(content[:-1])
    shutil.rmtree(root / "train")
    with pytest.raises(InputError):
        run(root, home)

    shutil.rmtree(root)
    prune(home)
    assert shard.read_bytes() == content[:-1]
    shard.write_bytes(content)
    assert run(root, home) == expected


def test_a_cache_knows_the_names_of_the_joints(root, home):
    run(root, home)
    shutil.rmtree(root)
    assert skeletons(root, home).settings.dataset.layout == JOINTS
    [settings] = home.glob("*/settings-*.json")
    assert json.loads(settings.read_text())["dataset"]["layout"] == JOINTS

    with pytest.raises(InputError, match=r"--data\.dataset\.layout is .* was cached with"):
        run(root, home, layout=JOINTS[::-1])


def test_an_old_cache_that_has_lost_the_names_of_the_joints_asks_for_them(root, home):
    expected = run(root, home)
    forget_settings(home)
    shutil.rmtree(root)
    with pytest.raises(InputError, match="with the joints' names"):
        run(root, home)
    assert run(root, home, layout=JOINTS) == expected


def test_an_old_cache_of_nameless_joints_is_still_found(tmp_path, home):
    for trial, name in enumerate(NAMES):
        path = (tmp_path / "arrays" / name).with_suffix(".npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, joints_of(trial=trial))
    expected = run(tmp_path / "arrays", home)
    forget_settings(home)
    shutil.rmtree(tmp_path / "arrays")
    assert run(tmp_path / "arrays", home) == expected


def test_an_old_cache_gains_its_settings_while_the_raw_files_are_there(root, home):
    expected = run(root, home)
    forget_settings(home)
    run(root, home)
    shutil.rmtree(root)
    assert run(root, home) == expected


def test_caches_with_two_layouts_of_one_root_are_not_chosen_between(root, home):
    run(root, home)
    expected = run(root, home, layout=JOINTS[:4])
    shutil.rmtree(root)
    with pytest.raises(InputError, match="several caches could stand in"):
        run(root, home)
    assert run(root, home, layout=JOINTS[:4]) == expected


def test_a_cache_with_other_settings_is_pointed_out(root, home):
    run(root, home, axes="azure-kinect")
    shutil.rmtree(root)
    with pytest.raises(InputError, match=r"cached with other settings, which are in \S*settings-"):
        run(root, home)


def test_other_columns_are_refused(root, home):
    run(root, home)
    shutil.rmtree(root)
    with pytest.raises(InputError, match=r"--data\.dataset\.columns is \(x z y\), and .* null"):
        run(root, home, columns="(x z y)")


@pytest.fixture
def two_cameras(tmp_path, home):
    """Returns the frame counts of a recording whose left camera has 3 and whose right has 5."""
    take = write_pngs(tmp_path / "takes/a/take", depth_of(frames=3), "left{}.png")
    write_pngs(take, depth_of(frames=5), "right{}.png")

    def frames(camera):
        described = {"frame_pattern": rf"{camera}\d+\.png"}
        data = PointCloudDataModule(described, root=tmp_path / "takes", cache_dir=home)
        return [recording.frames for recording in data.catalogue.recordings]

    return frames


@pytest.mark.parametrize("is_old", [False, True])
def test_another_frame_pattern_is_refused(two_cameras, tmp_path, home, is_old):
    assert two_cameras("left") == [3]
    shutil.rmtree(tmp_path / "takes")
    if is_old:
        forget_settings(home)
    with pytest.raises(InputError, match="frame_pattern"):
        two_cameras("right")
    assert two_cameras("left") == [3]


@pytest.mark.parametrize("deleted", ["*.png", "left*.png", None])
def test_what_other_settings_read_is_pruned_only_while_its_files_are_there(
    two_cameras, tmp_path, home, deleted
):
    assert two_cameras("left") == [3]
    [of_left] = shards(home)
    assert two_cameras("right") == [5]
    if deleted:
        for path in list((tmp_path / "takes").rglob(deleted)):
            path.unlink()

    assert two_cameras("right") == [5]
    prune(home)
    assert of_left.exists() == bool(deleted)


def test_a_zip_counts_as_the_raw_files_that_it_holds(root, home, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "zipped", "zip", root))
    run(archive, home)
    run(archive, home, layout=JOINTS[::-1])
    assert list_caches(home)[0].outdated
    archive.unlink()
    assert not list_caches(home)[0].outdated


def test_a_shard_that_no_index_names_is_pruned_only_while_all_raw_files_are_there(root, home):
    run(root, home)
    [first] = shards(home)
    for trial, name in enumerate(NAMES, 100):
        write_take(root / name, trial)
    run(root, home)
    for path in home.glob("*/index-earlier-*"):  # the last release kept none
        path.unlink()

    moved = (root / NAMES[0]).rename(root.parent / "moved")
    assert first not in prune(home)
    moved.rename(root / NAMES[0])
    assert first in prune(home)


@pytest.mark.slow
def test_shards_that_loader_workers_need_are_pruned_only_after_their_run(root, home):
    data = SkeletonDataModule(root=root, cache_dir=home, frames=4, workers=1)
    loader = data.test_dataloader()  # its worker has yet to start, and to open a shard
    [needed] = shards(home)
    for trial, name in enumerate(NAMES, 100):
        write_take(root / name, trial)
    run(root, home)

    assert needed not in prune(home)
    assert list_caches(home)[0].in_use == needed.stat().st_size
    assert all(torch.is_tensor(batch["clips"]) for batch in loader)

    assert needed not in prune(home)  # a worker that ends does not release its parent's shards
    del data, loader
    assert needed in prune(home)


@pytest.mark.parametrize(
    ("machine", "age", "is_kept"), [("another", 60, True), ("another", 3600, False), ("", 0, False)]
)
def test_the_reservation_of_a_dead_process_runs_out(root, home, machine, age, is_kept):
    data = skeletons(root, home)
    data.test_dataloader()
    [needed] = shards(home)
    [own] = home.glob("*/.reserved-*")
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead:
        dead.wait()
    left = own.with_name(f".reserved-{machine or own.name.split('-')[1]}-{dead.pid}-0")
    own.rename(left)
    os.utime(left, (left.stat().st_mtime - age,) * 2)

    for trial, name in enumerate(NAMES, 100):
        write_take(root / name, trial)
    run(root, home)
    prune(home)
    assert needed.exists() == left.exists() == is_kept


def test_a_shard_that_is_deleted_by_hand_during_a_run_is_named(root, home):
    loader = skeletons(root, home).test_dataloader()
    [shard] = shards(home)
    shard.unlink()
    with pytest.raises(InputError, match=f"{shard.name} was deleted while it was in use"):
        list(loader)


def test_pruning_needs_no_free_space_and_removes_partial_files(root, home):
    resource = pytest.importorskip("resource")
    run(root, home)
    [outdated] = shards(home)
    for trial, name in enumerate(NAMES, 100):
        write_take(root / name, trial)
    expected = run(root, home)
    partial = outdated.with_name(f"{outdated.name}.{'0' * 32}.partial")
    partial.write_text("half")

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))  # no byte can be written
    try:
        deleted = prune(home)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert {outdated, partial} <= deleted.keys()
    assert not list(home.glob("*/.lock"))
    assert run(root, home) == expected


def test_the_command_names_what_it_deletes(cli, root, home):
    run(root, home)
    [shard] = shards(home)
    for trial, name in enumerate(NAMES, 100):
        write_take(root / name, trial)
    run(root, home)
    shutil.rmtree(root)

    listed = cli("cache", "--data.cache_dir", home).out
    assert "--prune deletes" in listed and "raw files of 8 of its recordings are gone" in listed
    assert (
        f"Deleted {shard.relative_to(home)}"
        in cli("cache", "--data.cache_dir", home, "--prune").out
    )
    again = cli("cache", "--data.cache_dir", home, "--prune", "--json").json
    assert (again["freed"], again["deleted"], again["caches"][0]["roots"]) == (0, [], [str(root)])


def test_a_relative_cache_dir_survives_a_change_of_folder(root, home, tmp_path, monkeypatch):
    expected = run(root, home)
    monkeypatch.chdir(tmp_path)
    early, late = skeletons(root, "relative"), skeletons(root, "relative")
    early.prepare_data()
    monkeypatch.chdir(root)
    assert outcome_of(early) == outcome_of(late) == expected
    assert not (root / "relative").exists()


class Story:
    """A user's root and cache, the events that may befall them, and what must then hold."""

    LAYOUTS = (0, JOINTS[::-1])

    def __init__(self, root, home, seed, with_labels):
        self.root, self.home, self.with_labels = root, home, with_labels
        self.random = random.Random(seed)
        self.content = {name: (root / name).read_bytes() for name in NAMES}
        self.layout = 0
        self.accepted = None  # the layout and the outcome of the last run on raw files
        self.possible = []  # what killed runs and failed ones may have put in its place
        self.digests = {}  # of each file's content when it was last run on, by file and layout
        if with_labels:
            write_labels(root, NAMES)

    def present(self):
        return [name for name in NAMES if (self.root / name).exists()]

    def remove_some(self):
        present = self.present()
        remove(self.root, self.random.sample(present, self.random.randint(0, len(present))))

    def remove_all(self):
        remove(self.root, self.present())

    def restore(self):
        for name, content in self.content.items():
            (self.root / name).write_bytes(content)

    def change(self):
        name = self.random.choice(NAMES)
        write_take(self.root / name, self.random.randrange(100, 10**6))
        self.content[name] = (self.root / name).read_bytes()
        self.digests = {key: digest for key, digest in self.digests.items() if key[0] != name}

    def spoil(self):
        (self.root / self.random.choice(NAMES)).write_text("1,2\n3")

    def change_settings(self):
        self.layout = self.random.choice(self.LAYOUTS)

    def run(self):
        """With raw files a run is as with no cache. Without, it is as it was, or is refused."""
        outcome = self._try(self.home)
        if self.present():
            assert outcome == self._try(self._fresh_home())
            if outcome:
                self.accepted, self.possible = (self.layout, outcome), []
                self._note_digests()
            else:
                self._note_possible()
        elif self.accepted:
            states = [self.accepted, *self.possible]
            allowed = [then if layout == self.layout else None for layout, then in states]
            if self.layout == 0:  # it is left to the cache
                allowed = [then for _, then in states]
            assert outcome in allowed

    def kill(self):
        """Kill a run just before one of the renames by which it changes the cache."""
        renames = self.random.randrange(5)
        if not (child := os.fork()):
            try:
                self._die_after(renames)
                self._try(self.home)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        if self.present():
            self._note_possible()

    def prune(self):
        prune(self.home)
        assert not list(self.home.rglob("*.partial"))

        stored = b"".join(path.read_bytes() for path in shards(self.home))
        for (name, _), digest in self.digests.items():
            path = self.root / name
            is_only_copy = not path.exists() or path.read_bytes() != self.content[name]
            assert not is_only_copy or digest.encode() in stored, name
        # What has gone while its file was there is owed no longer.
        self.digests = {key: d for key, d in self.digests.items() if d.encode() in stored}

    def _try(self, home):
        with suppress(InputError):
            return run(self.root, home, layout=self.layout)
        return None

    def _fresh_home(self):
        shutil.rmtree(self.home.with_name("fresh"), ignore_errors=True)
        return self.home.with_name("fresh")

    def _note_digests(self):
        for recording in skeletons(self.root, self.home, layout=self.layout).catalogue.recordings:
            name = Path(recording.path).relative_to(self.root).as_posix()
            self.digests[name, str(self.layout)] = recording.digest

    def _note_possible(self):
        """A run that did not end may have cached its files, but only if they give a run."""
        if outcome := self._try(self._fresh_home()):
            self.possible.append((self.layout, outcome))

    @staticmethod
    def _die_after(renames):
        replace, allowed = Path.replace, iter(range(renames))

        def replace_or_die(self, target):
            if next(allowed, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return replace(self, target)

        Path.replace = replace_or_die


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills forked runs")
@pytest.mark.parametrize(("seed", "with_labels"), [(0, False), (1, True)])
def test_no_sequence_of_events_loses_a_recording(root, home, seed, with_labels):
    story = Story(root, home, seed, with_labels)
    changes = [story.remove_some, story.remove_all, story.restore, story.restore]
    changes += [story.change, story.spoil, story.change_settings]
    story.run()
    for _ in range(15):
        story.random.choice(changes)()
        story.random.choice([story.run, story.run, story.kill])()
        story.random.choice([story.run, story.prune])()

    story.remove_all()
    story.prune()
    story.layout = 0
    story.run()


@pytest.mark.slow
def test_a_run_is_repeated_from_its_cache_after_a_refused_one(cli, root, home, tmp_path):
    fit = ["fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--trainer.max_epochs=1"]
    fit += ["--data.root", root, "--data.cache_dir", home, "--data.frames=8", "--run_dir"]
    assert cli(*fit, tmp_path / "raw").status == 0
    remove(root, NAMES[:1])
    cli(*fit, tmp_path / "raw").refused("removed", NAMES[0])

    # The same recording with its columns in another order is only read rightly by their names.
    take = tmp_path / "take.csv"
    lines = [line.split(",") for line in (root / NAMES[-1]).read_text().splitlines()]
    take.write_text("\n".join(",".join(cells[3:] + cells[:3]) for cells in lines))

    shutil.rmtree(root)
    assert cli("cache", "--data.cache_dir", home, "--prune").status == 0
    assert cli(*fit, tmp_path / "cached").status == 0
    assert_same_run(tmp_path / "raw", tmp_path / "cached")

    from_raw, from_cache = (
        cli("predict", "--ckpt_path", tmp_path / name / "last.ckpt", take, "--json").json
        for name in ("raw", "cached")
    )
    assert from_cache == from_raw
