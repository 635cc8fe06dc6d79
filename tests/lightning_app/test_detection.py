"""Finding actions in long recordings and in streams."""

import json
import re
import runpy
import shutil
from pathlib import Path

import guides
import lightning as L
import numpy as np
import pytest
from own import depth_of
from runs import on_ranks, rows
from scipy.spatial.transform import Rotation
from skeletons import person, write_pku

from datamodules import SkeletonDataModule
from datamodules.demo import perform
from lightning_app import InputError, Model, SkeletonDetector
from lightning_app.detection import Segment, Timeline, Tracker, detection_scores
from skeleton_idem.baselines import TemporalConvNet

NAMES = ["right arm", "left arm", "leg"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gesture(action, subject, frames):
    """A limb swings out and back, once a second or, in a short action, once."""
    poses, swings = person(action + 1, subject, 101), max(frames // 20, 1)
    return poses[(100 * abs(np.sin(np.linspace(0, swings * np.pi, frames)))).astype(int)]


def session(subject, count=6, seconds=(0.5, 1, 2, 4, 10)):
    """Actions of any length in any order, at 20 frames a second. Nobody is there at first."""
    rng = np.random.default_rng(subject)
    parts, actions = [np.zeros((20, 25, 3))], []
    for action in rng.permutation(np.arange(count) % 3).tolist():
        parts.append(person(1, subject, 2)[:1].repeat(rng.integers(20, 50), 0))
        start = sum(map(len, parts))
        parts.append(gesture(action, subject, round(20 * rng.choice(seconds))))
        actions.append((NAMES[action], start, start + len(parts[-1])))
    xyz = np.concatenate([*parts, parts[1]])
    return (xyz + rng.normal(0, 0.002, xyz.shape) * xyz.any(2, keepdims=True)).astype("f4"), actions


def write_labels(root, table):
    lines = [",".join(map(str, row)) for row in [("path,label,subject,split,start,end",), *table]]
    (root / "labels.csv").write_text("\n".join(lines))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, table = tmp_path_factory.mktemp("long"), []
    for subject in range(1, 7):
        xyz, actions = session(subject)
        np.save(root / f"{subject}.npy", xyz)
        split = "test" if subject > 4 else "train"
        table += [(f"{subject}.npy", name, subject, split, *span) for name, *span in actions]
    write_labels(root, table)
    return root


def own(root):
    return ["-c", "skeleton-folder.yaml", "--data.root", root, "--data.dataset.frame_rate=20"]


@pytest.fixture(scope="module")
def detector(cli, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    flags = ["--trainer.max_epochs=60", "--model.backbone_args.width=32", "--run_dir", folder]
    assert cli("fit", *own(root), "-c", "detect.yaml", *flags).status == 0
    return folder


def f1_of(found, true, overlap=25):
    names = sorted({name for name, *_ in true} | {action.label for action in found})
    found = [Segment(names.index(a.label), a.start, a.end, a.probability) for a in found]
    true = [Segment(names.index(name), start, end) for name, start, end in true]
    return detection_scores([Timeline("", 10**4, true, found)], 20)[f"f1_{overlap}"]


def test_the_scores_of_a_worked_example():
    true = [Segment(0, 0, 10), Segment(0, 20, 30), Segment(1, 40, 60)]
    found = [
        (0, 0, 10, 0.9),
        (0, 10, 12, 0.8),
        (0, 22, 30, 0.7),
        (1, 40, 44, 0.6),
        (0, 44, 60, 0.5),
    ]
    scores = detection_scores([Timeline("", 120, true, [Segment(*f) for f in found])], 2)
    assert [scores[f"f1_{overlap}"] for overlap in (10, 25, 50)] == [6 / 8, 4 / 8, 4 / 8]
    assert scores["map"] == pytest.approx((1 + 2 / 3) / 2 / 2)
    assert (scores["correct"], scores["false_alarms_per_minute"]) == (100, 2)


def f1_by_ms_tcn(true, found, min_overlap):
    """The segmental F1 of Farha and Gall (2019), from its definition and with sets of frames."""
    frames_of = [set(range(each.start, each.end)) for each in true]
    taken, false_alarms = set(), 0
    for action in found:
        frames = set(range(action.start, action.end))
        overlaps = [
            len(frames & other) / len(frames | other) * (each.label == action.label)
            for each, other in zip(true, frames_of, strict=True)
        ]
        best = int(np.argmax(overlaps))
        if overlaps[best] >= min_overlap and best not in taken:
            taken.add(best)
        else:
            false_alarms += 1
    precision, recall = len(taken) / (len(taken) + false_alarms), len(taken) / len(true)
    return 2 * precision * recall / (precision + recall or 1)


def test_a_found_action_whose_best_match_is_taken_is_a_false_alarm():
    true = [Segment(0, 0, 20), Segment(0, 22, 40)]
    found = [Segment(0, 0, 8, 0.9), Segment(0, 8, 28, 0.8)]
    assert Timeline("", 40, true, found).hits(0.1) == [True, False]


def test_f1_is_that_of_ms_tcn_on_random_timelines():
    rng = np.random.default_rng(0)

    def segments(longest):  # which may overlap, as PKU-MMD's do
        starts = np.sort(rng.choice(200, 12, replace=False)).tolist()
        return [
            Segment(
                int(rng.integers(2)), start, start + int(rng.integers(1, longest)), rng.random()
            )
            for start in starts
        ]

    for _ in range(100):
        true, found = segments(30), segments(50)
        scores = detection_scores([Timeline("", 250, true, found)], 30)
        for overlap in (10, 25, 50):
            expected = f1_by_ms_tcn(true, found, overlap / 100)
            assert scores[f"f1_{overlap}"] == pytest.approx(expected)


def test_the_tracker_bridges_flickers_and_parts_actions_that_touch():
    tracker, frames = Tracker(min_frames=3, gap=3, takeover=3), "..a...aa.abaa...bbbbaaaa"
    steps = (np.eye(3)["ab.".index(letter)] for letter in frames)
    news = [each for at, step in enumerate(steps) for each in tracker.push(at, at + 1, step)]
    news += tracker.finish()
    assert [each.has_ended for each in news] == [False, True] * 3
    found = [(each.start, each.end, each.probabilities.argmax()) for each in news[1::2]]
    assert found == [(6, 13, 0), (16, 20, 1), (20, 24, 0)]


@pytest.mark.slow
def test_a_detector_finds_actions_of_any_length_and_detect_agrees_with_its_score(
    cli, root, detector
):
    result = json.loads((detector / "result.json").read_text())
    assert result["f1_50"] > 0.8 and result["actions"] == 12
    flags = ["--ckpt_path", detector / "last.ckpt", "--json"]
    assert cli("test", *flags).json["f1_50"] == result["f1_50"]
    outcome = cli(
        "detect", *flags, root / "5.npy", root / "6.npy", "--out=a.csv", "--picture=a.png"
    )
    scored = [row for row in rows(detector / "actions.csv") if row["kind"] == "found"]
    for line, row, known in zip(outcome.out.splitlines(), rows(Path("a.csv")), scored, strict=True):
        assert {key: str(value) for key, value in json.loads(line).items()} == row
        assert all(row[key] == known[key] for key in ("path", "label", "start", "end"))
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_detectors_report_has_its_timelines(cli, detector):
    assert cli("report", detector).status == 0
    assert "Timelines" in (detector / "report.html").read_text()
    cli("report", detector, "--data.root=elsewhere").refused("--data.root is not a flag")


@pytest.mark.slow
def test_an_unfinished_detectors_report_has_its_curves_alone(cli, detector):
    shutil.copytree(detector, "run", ignore=shutil.ignore_patterns("result.json", "actions.csv"))
    assert cli("report", "run").status == 0
    assert re.findall("<h3>(.*)</h3>", Path("run/report.html").read_text()) == ["Result", "Curves"]


@pytest.mark.slow
def test_a_detector_is_not_taken_for_a_classifier(cli, root, detector):
    outcome = cli("predict", "--ckpt_path", detector / "last.ckpt", root / "5.npy")
    outcome.refused("Use `motion-pde detect`")


@pytest.mark.slow
def test_detect_does_not_write_over_another_table(cli, root, detector):
    flags = ["--ckpt_path", detector / "last.ckpt"]
    cli("detect", *flags, root / "5.npy", "--out", root / "labels.csv").refused("not a table of")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_detect_refuses_to_write_over_a_table_that_excel_saved(cli, root, detector, encoding):
    content = "path;label;start;end;probability\r\nJosé.npy;leg;1;9;0,9\r\n".encode(encoding)
    Path("a.csv").write_bytes(content)
    flags = ["--ckpt_path", detector / "last.ckpt", "--out=a.csv"]
    cli("detect", *flags, root / "5.npy").refused("a.csv", "not a table of")
    assert Path("a.csv").read_bytes() == content


@pytest.mark.slow
def test_detect_gives_seconds_beside_frames_and_its_table_serves_as_labels(cli, root, detector):
    shutil.copy(root / "5.npy", "5.npy")
    Path("labels.csv").write_text("path,label,start,end,probability\n")  # as the last release wrote
    outcome = cli("detect", "--ckpt_path", detector / "last.ckpt", "5.npy", "--out=labels.csv")
    found = [(int(row["start"]), int(row["end"]), row) for row in rows(Path("labels.csv"))]
    for start, end, row in found:
        assert (float(row["start_seconds"]), float(row["end_seconds"])) == (start / 20, end / 20)
        assert f"frames {start} to {end}, {start / 20:.2f} to {end / 20:.2f} s" in outcome.out

    listed = SkeletonDataModule({"frame_rate": 20}, root=".").catalogue.rows
    assert found and [(row.start, row.end) for row in listed] == [each[:2] for each in found]


@pytest.mark.slow
def test_a_detector_takes_another_frame_rate_and_its_stream_keeps_its_delay(detector):
    xyz, actions = session(9)
    fast = Model.load(detector / "last.ckpt", {"frame_rate": 60}).detect(xyz.repeat(3, 0))
    assert f1_of(fast, [(name, 3 * start, 3 * end) for name, start, end in actions]) > 0.8
    stream = Model.load(detector / "last.ckpt").stream()
    answers = [*map(stream.push, xyz)]
    assert [answers[at].state for at in (25, actions[0][1] + 10)] == ["nobody", "no action"]
    ends = [(at, e.action) for at, a in enumerate(answers) for e in a.events if e.kind == "end"]
    assert len(ends) > 3 and all(0 < at - action.end <= 20 * stream.delay for at, action in ends)


@pytest.mark.slow
def test_a_detector_follows_the_times_and_answers_in_the_files_own_frames(detector):
    xyz, actions = session(9, count=3, seconds=(1, 2))
    # The first half comes at 60 frames a second, and the rest at 10.
    at = np.r_[0 : len(xyz) // 2 : 1 / 3, len(xyz) // 2 : len(xyz) : 2]
    poses, seconds = xyz[at.astype(int)], 1_700_000_000 + at / 20
    header = ",".join(["timestamp", *(f"{axis}{joint}" for joint in range(25) for axis in "xyz")])
    table = np.c_[1000 * seconds, poses.reshape(len(at), -1)]
    np.savetxt("r.csv", table, "%.6f", ",", header=header, comments="")

    model = Model.load(detector / "last.ckpt")
    found = model.detect("r.csv")
    assert f1_of(found, [(name, *np.searchsorted(at, span)) for name, *span in actions], 50) == 1
    for action in found:
        assert action.start_seconds == pytest.approx(at[action.start] / 20, abs=0.1)

    stream = model.stream()
    events = [event for answer in map(stream.push, poses, seconds) for event in answer.events]
    ended = [event.action for event in [*events, *stream.finish()] if event.kind == "end"]
    assert [(a.label, a.start, a.end) for a in ended] == [(a.label, a.start, a.end) for a in found]


@pytest.mark.slow
def test_shuffled_joints_are_refused_in_a_file_a_stream_and_a_data_set(cli, root, detector):
    order, model = np.random.default_rng(0).permutation(25), Model.load(detector / "last.ckpt")
    shutil.copytree(root, "shuffled")
    for path in Path("shuffled").glob("*.npy"):
        np.save(path, np.load(path)[:, order])

    with pytest.raises(InputError, match="not in the model's order"):
        model.detect("shuffled/5.npy")
    with pytest.raises(InputError, match="not in the model's order"):
        list(map(model.stream().push, np.load("shuffled/5.npy")))
    outcome = cli("test", "--ckpt_path", detector / "last.ckpt", "--data.root", "shuffled")
    assert outcome.status and "not in the model's order" in outcome.err


@pytest.mark.slow
def test_a_detector_scores_the_same_on_two_ranks_and_from_python(root, detector):
    expected = json.loads((detector / "result.json").read_text())
    result, _ = on_ranks(
        2, "test", "--ckpt_path", detector / "last.ckpt", "--trainer.accelerator=cpu"
    )
    assert (result["correct"], result["f1_50"]) == (expected["correct"], expected["f1_50"])
    dataset = Model.load(detector / "last.ckpt").preprocessor.dataset
    data = SkeletonDataModule(dataset, root=str(root), frames=32, untrimmed=True)
    trainer = L.Trainer(max_steps=2, logger=False, enable_checkpointing=False, accelerator="cpu")
    [scores] = trainer.test(SkeletonDetector.load_from_checkpoint(detector / "last.ckpt"), data)
    assert scores["test/f1_50"] == pytest.approx(expected["f1_50"])
    with pytest.raises(InputError, match="untrimmed=True"):
        trainer.fit(
            SkeletonDetector(backbone=TemporalConvNet), SkeletonDataModule(dataset, root=str(root))
        )


@pytest.fixture(scope="module")
def classifier(cli, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    flags = ["-c", "finetune.yaml", "-c", "temporal-conv.yaml", "--trainer.max_epochs=40"]
    assert cli("fit", *own(root), *flags, "--run_dir", folder, "--json").json["recordings"] == 12
    return folder / "last.ckpt"


def swing(action, frames, held=0):
    """A limb goes out in so many `frames`, is `held` there, and comes back as fast."""
    out = person(action + 1, 9, frames)
    return np.concatenate([out, out[-1:].repeat(held, 0), out[::-1]])


def joined(moves, pause):
    """Return the moves of the actions 0, 1 and so on with pauses around them, and their spans."""
    rest, parts, actions = moves[0][:1].repeat(pause, 0), [], []
    for name, move in zip(NAMES, moves, strict=False):
        start = sum(map(len, parts)) + pause
        actions.append((name, start, start + len(move)))
        parts += [rest, move]
    return np.concatenate([*parts, rest]), actions


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "pause"), [(10, 14), (40, 20), (120, 20)])
def test_a_classifier_finds_each_action_once_at_any_pace(classifier, frames, pause):
    xyz, actions = joined([swing(action, frames) for action in range(3)], pause)
    assert f1_of(Model.load(classifier).detect(xyz), actions, 50) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "sure", "found"), [(10, 0, 2), (10, 1.01, 1), (120, 0, 1)])
def test_a_held_pose_ends_only_a_quick_action_of_which_the_model_is_sure(
    classifier, monkeypatch, frames, sure, found
):
    monkeypatch.setattr("lightning_app.followers.SURE_PROBABILITY", sure)
    xyz, _ = joined([swing(0, frames, held=20)], pause=20)
    actions, _, unlabelled = Model.load(classifier).scan(xyz)  # half a swing is no known action
    assert len(actions) + len(unlabelled) == found


@pytest.mark.slow
def test_a_joint_that_slips_and_a_body_that_jumps_are_no_slow_action(classifier):
    xyz = swing(0, 2)[:1].repeat(200, 0)
    xyz[40:48, 20:] += 0.3
    xyz[120:] += 0.2
    assert Model.load(classifier).detect(xyz) == []


@pytest.mark.slow
def test_the_longest_action_is_counted_in_seconds(classifier):
    xyz, actions = session(9, count=2, seconds=(10,))
    found = Model.load(classifier, {"frame_rate": 120}).detect(xyz.repeat(6, 0))
    assert f1_of(found, [(name, 6 * start, 6 * end) for name, start, end in actions], 50) == 1


@pytest.mark.slow
def test_a_tilted_camera_is_no_reason_to_refuse_and_another_axis_up_is(classifier):
    def tilted(degrees):
        return swing(1, 10) @ Rotation.from_euler("x", degrees, degrees=True).as_matrix()

    model = Model.load(classifier)
    assert [model.predict(tilted(degrees)).label for degrees in (-45, 45)] == [NAMES[1]] * 2
    with pytest.raises(InputError, match=r"does not stand upright.*--data.dataset.axes"):
        model.predict(tilted(90))


@pytest.mark.slow
def test_a_classifier_of_the_same_rows_detects_and_streams_too(classifier):
    model, (xyz, actions) = Model.load(classifier), session(9, seconds=(1, 2, 4))
    stream, found = model.stream(), model.detect(xyz)
    answers = [stream.push(frame if frame.any() else None) for frame in xyz]
    events = [event for answer in answers for event in answer.events] + [*stream.finish()]
    assert f1_of(found, actions, 50) > 0.8 and [event.action for event in events[1::2]] == found
    assert [event.kind for event in events] == ["start", "end"] * len(found)
    assert [answers[at].state for at in (5, 30, actions[0][2] - 1)] == [
        "nobody",
        "no action",
        "action",
    ]
    assert model.detect([frame if frame.any() else None for frame in xyz]) == found
    assert model.detect(xyz[30] + np.random.default_rng(0).normal(0, 0.02, (200, 25, 3))) == []
    with pytest.raises(InputError, match="differ in shape"):
        stream.push([xyz[30], None])


def test_input_of_another_kind_is_refused_and_not_searched(detector):
    model, (xyz, _) = Model.load(detector / "last.ckpt"), session(9)
    with pytest.raises(InputError, match="its joints are 2D"):
        model.detect(xyz[..., :2])
    with pytest.raises(InputError, match="like the confidences"):
        model.stream().push(np.c_[300 + 100 * xyz[30, :, :2], np.full(25, 0.9)])
    with pytest.raises(InputError, match="25 points a frame, like a skeleton"):
        Model.load("msr").detect(xyz[20:40])


@pytest.mark.parametrize(
    ("spans", "words"),
    [
        ([("a", 2, 3), ("b", 5, 7)], "count frames, not seconds"),
        ([("a", 20, 40), ("NA", 50, 70), ("b", 80, 99)], "from frame 50 has no label"),
        ([("a", 20, 40), ("b", 30, 70)], "overlap, at frame 30"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(cli, tmp_path, spans, words):
    table = []
    for subject, split in enumerate(("train", "test"), 1):
        np.save(f"{subject}.npy", session(subject)[0])
        table += [(f"{subject}.npy", name, subject, split, *span) for name, *span in spans]
    write_labels(tmp_path, table)
    cli("fit", *own(tmp_path), "-c", "detect.yaml").refused(words)


def test_the_shipped_model_finds_each_movement_and_none_in_walking_standing_or_an_empty_room():
    model = Model.load("msr", {"frame_rate": 15})
    moves = [perform(action, 1, 1)[::2] for action in (1, 5)]
    walk = [np.roll(moves[0][0], shift, 1) for shift in range(60, 0, -6)]
    parts = [np.zeros((5, 240, 320), "u2"), np.array(walk)]
    for move in moves:
        parts += [
            move[:1].repeat(12, 0),
            np.concatenate([move, move[::-1]]),
            move[:1].repeat(12, 0),
        ]
    away = [np.roll(moves[1][0], shift, 1) for shift in range(6, 66, 6)]
    recording = np.concatenate([*parts, away, parts[0].repeat(3, 0)])
    found, ends = model.detect(recording), np.cumsum([*map(len, parts)])
    # The model is unsure of a drawn figure, so `predict` is given the very frames that were found.
    labels = [model.predict(recording[action.start : action.end]).label for action in found]
    true = [(label, ends[at - 1], ends[at]) for label, at in zip(labels, (3, 6), strict=True)]
    assert f1_of(found, true, 50) == 1
    assert model.detect(parts[2].repeat(3, 0)) == model.detect(parts[0]) == []


def test_the_shipped_model_finds_a_movement_that_is_four_times_slower_once():
    move = perform(1, 1, 1)[::2]
    rest, slow = move[:1].repeat(12, 0), np.concatenate([move, move[::-1]]).repeat(4, 0)
    [action] = Model.load("msr", {"frame_rate": 15}).detect(np.concatenate([rest, slow, rest]))
    assert action.end - action.start > 0.8 * len(slow)


@pytest.mark.slow
def test_depth_goes_down_the_same_road(cli):
    (root := Path("own")).mkdir()
    table = []
    for subject in (1, 2, 3):
        rest, parts = depth_of(3, subject, frames=2)[:1].repeat(8, 0), []
        for action in (1, 2) * 2:
            start, split = sum(map(len, parts)) + 8, ("train", "test")[subject == 3]
            parts += [rest, depth_of(action, subject, frames=10)]
            table.append((f"{subject}.npy", action, subject, split, start, start + 10))
        np.save(root / f"{subject}.npy", np.concatenate([0 * rest, *parts])[8:])
    write_labels(root, table)
    command = [
        "fit",
        "-c",
        "depth-folder.yaml",
        "-c",
        "detect.yaml",
        "--data.points=64",
        "--data.frames=6",
        "--data.root=own",
    ]
    assert (
        cli(*command, "--model.encoder.centres=[16,8,4]", "--run_dir=run", "--json").json["f1_25"]
        > 0.7
    )
    scored = [row for row in rows(Path("run/actions.csv")) if row["kind"] == "found"]
    found = Model.load("run/last.ckpt").detect("own/3.npy")
    assert [(a.label, str(a.start)) for a in found] == [(r["label"], r["start"]) for r in scored]
    cli(*command, "--data.frame_stride=2").refused("does not apply to the detect stage")
    write_labels(root, [*table, ("1.npy", 1, 1, "train", 10, 30), ("2.npy", 1, 2, "train", 80, 99)])
    cli(*command).refused("1.npy: two of its actions overlap", "2.npy: it has only 72 frames")


def test_the_long_videos_of_pku_mmd_are_untrimmed_recordings():
    data = SkeletonDataModule("pku", root=str(write_pku(Path("pku"))), frames=8, untrimmed=True)
    [scored] = data.select().recordings("test")
    assert data.catalogue.actions(scored) == [(0, 5, 25), (2, 26, 29), (13, 30, 50)]
    assert {*next(iter(data.train_dataloader()))["labels"].tolist()} == {0, 2, 13, 51}


@pytest.mark.slow
def test_the_guide(cli, root, capsys):
    move = np.concatenate([perform(1, 1, 1), perform(1, 1, 1)[::-1]])
    np.save("session.npy", np.concatenate([move[:1].repeat(18, 0), move, move[:1].repeat(30, 0)]))
    Path("recordings").symlink_to(root)
    for command in guides.commands("detection.md", "Training"):
        assert cli(*command, *["--trainer.max_epochs=1"] * (command[0] == "fit")).status == 0
    guides.write_files("detection.md", Path())
    [action] = runpy.run_path("live.py")["model"].detect("session.npy")
    assert f"end {action.label} {action.start} {action.end}" in capsys.readouterr().out
