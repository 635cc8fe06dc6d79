"""Nothing that weights have been trained on is scored, and no recording changes sides."""

import io
import shutil

import numpy as np
import pytest
import skeletons
import torch
from own import depth_of, joints_of, ply, write_clouds, write_pngs
from recordings import clouds_of, moving_block, write, write_msr

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.catalogue import changed_files
from datamodules.description import built_in
from datamodules.errors import InputError
from datamodules.migrate import read_seen
from datamodules.selection import Needs


def folder(root, kind="skeleton", val_subjects=(), cache_dir=None, **described):
    module = SkeletonDataModule if kind == "skeleton" else PointCloudDataModule
    dataset = built_in(f"{kind}-folder", module.settings_class.modality) | described
    return module(dataset, root=root, val_subjects=[*val_subjects], cache_dir=cache_dir)


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def takes(root, *names):
    for name in names:
        save(root / name, joints_of(trial=int.from_bytes(name.encode())))
    return root


def people(root, *names):
    """Two classes by each person, and no split."""
    rows = [f"{name}-{label}.npy,{label},{name}" for name in names for label in "ab"]
    takes(root, *(row.split(".")[0] for row in rows))
    (root / "labels.csv").write_text("\n".join(["path,label,subject", *rows]))
    return root


def sides(data):
    root = data.catalogue.root
    return {r.path.removeprefix(root): r.split for r in data.catalogue.recordings}


def stored(data):
    """What it has seen, after a trip through a checkpoint."""
    file = io.BytesIO()
    torch.save(data.select().seen().to_plain(), file)
    return [torch.load(io.BytesIO(file.getvalue()), weights_only=True)]


def for_weights(data, stages):
    """Return the selection for weights whose checkpoint has these records of their training."""
    return data.select(Needs(seen=tuple(map(read_seen, stages))))


def require_unseen(data, stages, split):
    for_weights(data, stages).require_unseen(split)


def test_adding_and_removing_files_moves_no_other_recording(tmp_path):
    root = takes(tmp_path, *(f"{label}/{n}" for label in "ab" for n in range(1, 5)))
    known = sides(folder(root))
    assert {name[1] for name, side in known.items() if side == "test"} == {"a", "b"}
    for number in range(6):
        takes(root, f"a/0{number}", f"b/new{number}")
        (root / "ab"[number % 2] / f"{number // 2 + 1}.npy").unlink()
        now = sides(folder(root))
        assert all(known.setdefault(name, side) == side for name, side in now.items())


def test_a_large_class_keeps_its_sides_in_a_fresh_cache_too(tmp_path):
    root = takes(tmp_path / "data", *(f"a/{n}" for n in range(40)), "b/1")
    before = sides(folder(root, cache_dir=tmp_path / "one"))
    after = sides(folder(takes(root, "a/00"), cache_dir=tmp_path / "other"))
    assert before.items() < after.items() and 4 <= [*before.values()].count("test") <= 12


def test_weights_bring_the_split_that_they_were_trained_with(tmp_path):
    root = takes(tmp_path / "data", "a/1", "a/2", "b/1", "b/2")
    first = folder(root, cache_dir=tmp_path / "one")
    seen = stored(first)
    later = folder(takes(root, *(f"{c}/x{n}" for c in "ab" for n in range(8))), cache_dir=tmp_path)
    assert not sides(first).items() <= sides(later).items()
    require_unseen(later, seen, "test")
    assert sides(first).items() <= sides(for_weights(later, seen)).items()


@pytest.mark.parametrize("before", [["P128"], ["P128", "bo"], ["P128", "bo", "Cy", "dee"]])
def test_a_new_person_renames_and_moves_nobody(tmp_path, before):
    first = folder(people(tmp_path, *before))
    known, seen = sides(first), stored(first)
    later = folder(people(tmp_path, "aaron", "zoe", *before))
    assert known.items() < sides(later).items()
    assert {r.subject for r in later.catalogue.recordings} == {"aaron", "zoe", *before}
    require_unseen(later, seen, "test")


def test_subjects_are_named_in_settings(tmp_path):
    root = people(tmp_path, "P128", "anna", "007")
    data = folder(root, val_subjects=["p128"], test_subjects=[7]).select()
    found = {
        split: {r.subject for r in data.recordings(split)} for split in ("train", "val", "test")
    }
    assert found == {"train": {"anna"}, "val": {"P128"}, "test": {"007"}}
    with pytest.raises(InputError, match=r"val_subjects.*subject 2\. Its subjects are 007, anna"):
        folder(root, val_subjects=[2]).select().require_recordings()


def test_a_copy_of_a_scored_recording_is_not_trained_on(tmp_path):
    root = takes(tmp_path, "train/a/1", "train/b/1", "test/a/1", "test/b/1")
    millimetres = (1000 * np.load(root / "test/a/1.npy")).round().reshape(16, -1)
    np.savetxt(root / "train/b/export.csv", millimetres, "%d", ",")
    save(root / "unlabelled/again", np.load(root / "test/b/1.npy"))
    data = folder(root).select(Needs(labels=False))
    data.require_recordings("train", "test")
    assert (len(data.trained_on()), len(data.recordings("test"))) == (2, 2)
    assert [file.reason for file in data.catalogue.left_out] == [
        f"a copy of the test recording {root}/test/{label}/1.npy" for label in "ab"
    ]


def ragged_depth():
    """As from a real camera, whose point count changes from frame to frame."""
    depth = depth_of(frames=8)
    return depth * (np.random.default_rng(0).random(depth.shape) > 0.05)


def as_text(cloud):
    return ply(cloud.round(6), "ascii")


DEPTH_FORMS = {
    "bin": lambda path, depth: (write(path.with_suffix(".bin"), depth), {})[1],
    "npz": lambda path, depth: (write(path.with_suffix(".npz"), depth), {})[1],
    "png": lambda path, depth: (write_pngs(path, depth), {"depth_range": [0.1, 1.95]})[1],
    "metres": lambda path, depth: (save(path, depth / 1000), {"unit": 1})[1],
    "ply": lambda path, depth: (
        write_clouds(path, [c[::-1] / 1000 for c in clouds_of(depth)], encode=as_text),
        {"unit": 1},
    )[1],
}


@pytest.mark.parametrize("form", DEPTH_FORMS)
@pytest.mark.parametrize("depth", [depth_of(), ragged_depth()], ids=["even", "ragged"])
def test_depth_is_recognised_in_any_format_unit_and_camera(tmp_path, form, depth):
    write(tmp_path / "msr/a01_s01_e01_sdepth.mat", depth)
    seen = stored(PointCloudDataModule("msr", root=tmp_path / "msr"))
    other = DEPTH_FORMS[form](tmp_path / "new/test/a/other", depth_of(trial=2))
    require_unseen(folder(tmp_path / "new", "depth", **other), seen, "test")
    same = DEPTH_FORMS[form](tmp_path / "new/test/a/renamed", depth)
    data = folder(tmp_path / "new", "depth", camera={"fx": 500, "cx": 100}, **same)
    with pytest.raises(InputError, match=r"1 of the 2 test recordings: \S*renamed"):
        require_unseen(data, seen, "test")


def test_a_skeleton_is_recognised_in_any_format_unit_axes_and_joint_order(tmp_path):
    skeletons.write(tmp_path / "utd/a1_s1_t1_skeleton.mat", body := skeletons.person())
    seen = stored(SkeletonDataModule("utd", root=tmp_path / "utd"))
    save(tmp_path / "new/test/a/other", skeletons.person(subject=2)[:, skeletons.MSR])
    require_unseen(folder(tmp_path / "new"), seen, "test")
    turned = (1000 * body[:, skeletons.MSR][..., [0, 2, 1]]).round()
    np.savetxt(tmp_path / "new/test/a/renamed.csv", turned.reshape(20, -1), "%d", ",")
    with pytest.raises(InputError, match=r"1 of the 2 test recordings: \S*renamed"):
        require_unseen(folder(tmp_path / "new", up="z"), seen, "test")


def test_other_recordings_of_a_trained_subject_are_refused(tmp_path):
    seen = stored(PointCloudDataModule("msr", root=write_msr(tmp_path / "a", actions=[1])))
    root = write_msr(tmp_path / "b", actions=[2])
    data = PointCloudDataModule("msr", root=root, val_subjects=[1, 2])
    require_unseen(data, seen, "test")
    with pytest.raises(InputError, match="subjects 1, 2 of MSR Action3D, who are in the val split"):
        require_unseen(data, seen, "val")
    write(tmp_path / "utd/a1_s2_t1_depth.mat", moving_block(3, 2))  # somebody else
    require_unseen(PointCloudDataModule("utd", root=tmp_path / "utd"), seen, "test")


def test_a_subject_is_known_by_their_recordings_under_a_new_name(tmp_path):
    seen = stored(folder(people(tmp_path / "a", "1", "2"), test_subjects=[2]))
    root = people(tmp_path / "b", "7", "8")
    require_unseen(folder(root, test_subjects=[7]), seen, "test")
    shutil.copy(tmp_path / "a/1-a.npy", root)
    with (root / "labels.csv").open("a") as table:
        table.write("\n1-a.npy,,7")
    with pytest.raises(InputError, match="subjects 7"):
        require_unseen(folder(root, test_subjects=[7]), seen, "test")


def test_the_test_side_of_another_protocol_is_refused(tmp_path):
    for number, name in enumerate(("S001C001P001", "S001C002P001", "S001C001P003", "S002C002P003")):
        skeletons.write(tmp_path / f"{name}R001A001.skeleton", skeletons.person(1, number))
    views = SkeletonDataModule("ntu60", root=tmp_path, protocol="xview")
    seen = stored(views)
    require_unseen(views, seen, "test")  # its subjects are on both sides
    version_1 = [{key: seen[0][key] for key in [*seen[0]][:5]}]
    for name, earlier in (("ntu60", seen), ("ntu120", seen), ("ntu120", version_1)):
        with pytest.raises(InputError, match=r"Pass --data\.protocol xview"):
            require_unseen(SkeletonDataModule(name, root=tmp_path), earlier, "test")


def test_a_run_of_version_1_keeps_its_split_until_the_files_change(tmp_path):
    root = takes(tmp_path, *(f"{label}/{n}" for label in "ab" for n in range(1, 7)))
    about = {"name": root.name, "root": str(root), "protocol": "xsub", "subjects": [0]}
    seen = [about | {"fingerprint": "ae5e5f1eab715a4a"}]  # as release 0.1.0 gives it here
    data = for_weights(folder(root), seen)
    data.require_unseen("test")
    assert data.catalogue.fingerprint == seen[0]["fingerprint"]
    assert [r.path[-7:] for r in data.recordings("test")] == ["a/5.npy", "b/5.npy"]
    data = folder(takes(root, "a/0"))
    copied = [seen[0] | {"root": "elsewhere", "classes": ["a", "b"]}]
    for stages in (seen, copied):
        with pytest.raises(InputError, match="version 1 does not know which it has seen"):
            require_unseen(data, stages, "test")


def test_spans_that_share_frames_are_not_on_both_sides(tmp_path):
    save(tmp_path / "long", joints_of(frames=4000))
    rows = ["a,train,0,50", "b,train,3900,3960", "a,test,3950,4000"]
    text = "\n".join(["path,label,split,start,end", *(f"long.npy,{row}" for row in rows)])
    (tmp_path / "labels.csv").write_text(text)
    data = folder(tmp_path)
    assert sides(data) == {"/long.npy:0-50": "train", "/long.npy:3950-4000": "test"}
    assert "shares frames" in data.catalogue.left_out[0].reason
    seen = stored(data)
    (tmp_path / "labels.csv").write_text("path,label,split,start,end\nlong.npy,a,test,40,90")
    with pytest.raises(InputError, match=r"trained on 1 of the 1 .*long\.npy:40-90"):
        require_unseen(folder(tmp_path), seen, "test")


def test_the_files_that_changed_are_named_whatever_the_split(tmp_path):
    root = people(tmp_path, "al", "bo", "cy")
    before = folder(root, test_subjects=["al"]).catalogue.files
    assert not changed_files(before, folder(root, test_subjects=["bo"], up="z").catalogue.files)
    save(people(root, "al", "bo", "di") / "al-a", joints_of(2))
    assert changed_files(before, folder(root).catalogue.files) == (
        "changed: al-a.npy, labels.csv; added: di-a.npy, di-b.npy; removed: cy-a.npy, cy-b.npy"
    )


def test_a_record_of_either_version_is_stored_again_as_it_was_read(tmp_path):
    [current] = stored(folder(people(tmp_path, "al", "bo", "cy")))
    old = {key: current[key] for key in ("name", "root", "protocol", "fingerprint")}
    old |= {"subjects": [1, 2], "classes": ["a", "b"]}
    assert current["marks"] and current["spans"] and current["drawn"]
    for record in (current, old):
        assert read_seen(record).to_plain() == record
