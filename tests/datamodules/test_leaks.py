"""Nothing that weights have been trained on is scored, and no recording changes sides."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import skeletons
import torch
from own import depth_of, joints_of, ply, write_clouds, write_pngs, write_table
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


def left_out(data):
    """Return the file names of the copies, each with that of the recording that it gives away."""
    return {Path(file.path).name: Path(file.reason).name for file in data.catalogue.left_out}


def move(number, frames=30):
    """Return a skeleton recording that shares no frame with that of another number."""
    return skeletons.person(1, number, frames)


def film(number, frames=18):
    """Return such a depth recording."""
    return depth_of(trial=number, frames=frames)


def in_millimetres(joints):
    """Return a skeleton rounded, moved, in other axes, and with its joints in another order."""
    return (1000 * joints[:, ::-1, [0, 2, 1]] + 300.4).round()


EDITS = {
    "one frame less": lambda frames, other: frames[1:],
    "the middle": lambda frames, other: frames[6:12],
    "every third": lambda frames, other: frames[1::3],
    "doubled": lambda frames, other: frames.repeat(2, 0),
    "backwards": lambda frames, other: frames[:0:-1],
    "joined": lambda frames, other: np.concatenate([other, frames[:-4]]),
}


@pytest.mark.parametrize(("kind", "make"), [("skeleton", move), ("depth", film)])
def test_edited_copies_of_a_test_recording_are_not_trained_on(tmp_path, kind, make):
    save(tmp_path / "test/a/original", make(1))
    save(tmp_path / "train/a/honest", make(2))
    for name, edit in EDITS.items():
        save(tmp_path / "train/a" / name, edit(make(1), make(3)))
    assert left_out(folder(tmp_path, kind)) == {f"{name}.npy": "original.npy" for name in EDITS}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("trained_on_copy", [False, True])
def test_weights_are_not_scored_on_an_edited_copy(tmp_path, edit, trained_on_copy):
    trained, scored = move(1), EDITS[edit](move(1), move(3))
    if trained_on_copy:
        trained, scored = scored, trained
    save(tmp_path / "old/train/a/trained", trained)
    save(tmp_path / "new/test/a/copy", scored)
    save(tmp_path / "new/test/a/honest", move(2))
    with pytest.raises(InputError, match=r"1 of the 2 test recordings: \S*copy"):
        require_unseen(folder(tmp_path / "new"), stored(folder(tmp_path / "old")), "test")


def test_a_trimmed_skeleton_is_recognised_in_any_unit_axes_and_joint_order(tmp_path):
    save(tmp_path / "old/train/a/pair", np.stack([move(1), move(2) + np.float32([1, 0, 0])]))
    save(tmp_path / "new/test/a/one of them", in_millimetres(move(2)[3:]))
    with pytest.raises(InputError, match="1 of the 1 test recordings"):
        require_unseen(folder(tmp_path / "new", up="z"), stored(folder(tmp_path / "old")), "test")


@pytest.mark.parametrize("form", DEPTH_FORMS)
def test_trimmed_depth_is_recognised_in_any_format_unit_and_camera(tmp_path, form):
    write(tmp_path / "msr/a01_s01_e01_sdepth.mat", film(1, 8))
    seen = stored(PointCloudDataModule("msr", root=tmp_path / "msr"))
    described = DEPTH_FORMS[form](tmp_path / "new/test/a/renamed", film(1, 8)[2:])
    data = folder(tmp_path / "new", "depth", camera={"fx": 500, "cx": 100}, **described)
    with pytest.raises(InputError, match="1 of the 1 test recordings"):
        require_unseen(data, seen, "test")


def test_sampled_clouds_are_recognised_when_thinned_turned_and_rounded(tmp_path):
    rng = np.random.default_rng(0)
    clouds = rng.normal([0, 0, 2.5], [0.2, 0.5, 0.1], (2, 24, 128, 3))
    save(tmp_path / "old/train/a/trained", clouds[0])
    save(tmp_path / "new/test/a/copy", clouds[0, ::2, ::-1][..., [0, 2, 1]].round(3))
    save(tmp_path / "new/test/a/honest", clouds[1])
    old, new = (folder(tmp_path / name, "points", whole_scene=True) for name in ("old", "new"))
    with pytest.raises(InputError, match=r"1 of the 2 test recordings: \S*copy"):
        require_unseen(new, stored(old), "test")


@pytest.mark.parametrize(("kind", "make"), [("skeleton", move), ("depth", film)])
def test_frames_that_many_recordings_share_are_no_evidence(tmp_path, kind, make):
    def take(number):
        return np.concatenate([make(0), make(number, 6)])

    for number, name in enumerate(["train/a/1", "train/a/2", "train/b/3", "test/a/4"], 1):
        save(tmp_path / "old" / name, take(number))
    save(tmp_path / "old/train/a/copy", take(4)[:-1])
    data = folder(tmp_path / "old", kind)
    assert left_out(data) == {"copy.npy": "4.npy"}
    require_unseen(data, stored(data), "test")

    save(tmp_path / "new/test/a/5", take(5))
    require_unseen(folder(tmp_path / "new", kind), stored(data), "test")


@pytest.mark.parametrize("tremble", [0, 0.0003, 0.001])
def test_a_pose_that_two_recordings_hold_is_no_evidence(tmp_path, tremble):
    rng = np.random.default_rng(0)
    for number, name in enumerate(["train/a/1", "test/a/2"], 1):
        held = move(0)[0] + rng.normal(0, tremble, (60, 25, 3))
        save(tmp_path / name, np.concatenate([held, move(number)]))
    assert not left_out(folder(tmp_path))


def test_takes_that_overlap_by_a_few_frames_at_their_ends_are_no_copies(tmp_path):
    save(tmp_path / "train/a/first", move(1, 100)[:56])
    save(tmp_path / "test/a/second", move(1, 100)[50:])
    assert not left_out(folder(tmp_path))


def test_many_copies_do_not_make_a_recording_common(tmp_path):
    long = move(1, 120)
    for start in range(0, 81, 8):
        side = "test" if start == 40 else "train"
        save(tmp_path / side / f"a/{start}", long[start : start + 40])
    overlapping = {f"{start}.npy" for start in range(8, 73, 8) if start != 40}
    assert left_out(folder(tmp_path)).keys() == overlapping


def test_long_recordings_of_few_joints_are_not_mistaken_for_each_other(tmp_path):
    for number in range(8):
        save(
            tmp_path / ("train", "test")[number % 2] / f"a/{number}", joints_of(1, number, 1, 4000)
        )
    assert not left_out(folder(tmp_path))


def label_spans(root, file, *spans):
    rows = [
        f"{file},{'ab'[n % 2]},{side},{start},{end}" for n, (side, start, end) in enumerate(spans)
    ]
    (root / "labels.csv").write_text("\n".join(["path,label,split,start,end", *rows]))
    return root


@pytest.mark.parametrize("untrimmed", [False, True], ids=["classifier", "detector"])
def test_a_long_table_is_recognised_with_other_line_ends(tmp_path, untrimmed):
    old, new = tmp_path / "old", tmp_path / "new"
    table = write_table(old / "long.csv", move(1, 200))
    label_spans(old, "long.csv", ("train", 0, 40), ("train", 40, 80), ("test", 160, 200))
    new.mkdir()
    (new / "saved.csv").write_bytes(table.read_bytes().replace(b"\n", b"\r\n"))
    seen = stored(folder(old))

    label_spans(new, "saved.csv", ("test", 70, 110))
    with pytest.raises(InputError, match=r"1 of the 1 test recordings: \S*saved\.csv"):
        require_unseen(SkeletonDataModule(root=new, untrimmed=untrimmed), seen, "test")


def test_spans_that_do_not_overlap_are_no_copies(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    save(old / "long", move(1, 120))
    data = folder(label_spans(old, "long.npy", ("train", 0, 40), ("test", 40, 80)))
    assert not left_out(data)

    write_table(new / "saved.csv", move(1, 120))
    require_unseen(folder(label_spans(new, "saved.csv", ("test", 40, 120))), stored(data), "test")


def test_a_short_span_inside_a_long_one_is_found_among_others(tmp_path):
    save(tmp_path / "long", joints_of(frames=400, joints=3))  # too few for frame signatures
    tested = [("test", 0, 200), ("test", 20, 60), ("test", 300, 340)]
    trained = [("train", 100, 140), ("train", 200, 300), ("train", 339, 380)]
    assert left_out(folder(label_spans(tmp_path, "long.npy", *tested, *trained))) == {
        "long.npy:100-140": "long.npy:0-200",
        "long.npy:339-380": "long.npy:300-340",
    }


def test_a_detector_is_not_trained_on_a_session_that_holds_a_part_of_a_test_one(tmp_path):
    sessions = {"test": move(1, 90), "honest": move(2, 90)}
    sessions["joined"] = np.concatenate([move(3, 60), sessions["test"][50:80]])
    rows = ["path,label,split,start,end"]
    for name, session in sessions.items():
        save(tmp_path / name, session)
        rows.append(f"{name}.npy,a,{'test' if name == 'test' else 'train'},10,40")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert left_out(SkeletonDataModule(root=tmp_path, untrimmed=True)) == {"joined.npy": "test.npy"}


def test_a_large_record_keeps_a_share_of_each_recordings_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.leaks.FRAME_BUDGET", 100)
    save(tmp_path / "old/train/a/long", move(1, 400))
    save(tmp_path / "old/train/a/short", move(2))
    save(tmp_path / "old/test/a/other", move(3))
    seen = stored(folder(tmp_path / "old"))
    assert sum(map(len, seen[0]["frame_signatures"])) < 1400  # all 430 would take 4,600

    save(tmp_path / "new/test/a/1", move(1, 400)[200:300:2])
    save(tmp_path / "new/test/a/2", move(2)[::2])
    with pytest.raises(InputError, match="2 of the 2 test recordings"):
        require_unseen(folder(tmp_path / "new"), seen, "test")


def as_version_2(stages):
    later = ("frame_signatures", "has_nameless")
    return [{key: stage[key] for key in stage if key not in later} for stage in stages]


def test_a_record_of_version_2_knows_whole_recordings_and_what_is_cut_from_those(tmp_path):
    save(tmp_path / "old/train/a/1", move(1)[1:])
    seen = as_version_2(stored(folder(tmp_path / "old")))
    save(tmp_path / "same/test/a/1", in_millimetres(move(1)[1:]))
    save(tmp_path / "both/train/a/1", move(1)[1:])
    save(tmp_path / "both/test/a/1", move(1))
    for data in (folder(tmp_path / "same", up="z"), folder(tmp_path / "both")):
        with pytest.raises(InputError, match="1 of the 1 test recordings"):
            require_unseen(data, seen, "test")


def test_a_span_that_was_left_out_does_not_link_trained_and_scored_ones(tmp_path):
    save(tmp_path / "long", move(1, 120))
    spans = ("train", 0, 40), ("train", 30, 90), ("test", 80, 120)
    data = folder(label_spans(tmp_path, "long.npy", *spans))
    assert left_out(data).keys() == {"long.npy:30-90"}
    for seen in (stored(data), as_version_2(stored(data))):
        require_unseen(data, seen, "test")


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
