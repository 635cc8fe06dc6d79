"""The columns of a `labels.csv`, and its spans in frames and in seconds."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from own import depth_of, joints_of, write_pngs, write_table

from datamodules import PointCloudDataModule, SkeletonDataModule, read_points
from datamodules.errors import InputError
from datamodules.formats.depth import DepthReader
from datamodules.formats.skeleton import SkeletonReader

CELLS = ["a,wave,anna,train", "b,clap,anna,train", "c,wave,ben,train", "d,clap,cy,test"]
EXPECTED = [tuple(line.split(",")) for line in CELLS]
SPANS = [(36, 108), (150, 225), (288, 360)]  # of a session of 400 frames, at 30 a second


@pytest.fixture
def root(tmp_path):
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


@pytest.fixture
def takes(root):
    for trial, name in enumerate("abcd"):
        np.save(root / name, joints_of(trial=trial))
    return root


@pytest.fixture
def session(root):
    np.save(root / "session", joints_of(frames=400))
    return root


def skeletons(root, *lines, untrimmed=False, **described):
    """Write the lines as the root's labels.csv, if there are any, and return its usable data."""
    if lines:
        (root / "labels.csv").write_text("\n".join(lines))
    data = SkeletonDataModule(described, root=root, untrimmed=untrimmed)
    data.catalogue.require_usable_files(skip_bad_files=False)
    return data


def listed(data):
    return sorted(
        (Path(r.path).stem, data.classes[r.label], r.subject, r.split)
        for r in data.catalogue.recordings
    )


def spans(data):
    """Return the frames of each cut recording, or of each action of a detector's one recording."""
    if data.settings.untrimmed:
        [recording] = data.catalogue.recordings
        return [(start, end) for _, start, end in data.catalogue.actions(recording)]
    return [(row.start, row.end) for row in data.catalogue.rows]


def with_column(heading, cells, header="path,label,subject,split"):
    return [f"{header},{heading}", *map(",".join, zip(CELLS, cells.split(","), strict=True))]


# Columns


@pytest.mark.parametrize(
    "header",
    [
        "path,label,subject_id,set",
        "file,class,person,partition",
        "File Name,Action,Participant,Subset",
        "VIDEO_ID,activity_label,SubjectID,train/test",
        "recording,gesture,Participant #,whatever",
        "id,exercise,performer,",
    ],
)
def test_columns_go_by_their_usual_names_and_sides_by_their_values(takes, header):
    assert listed(skeletons(takes, header, *CELLS)) == EXPECTED


@pytest.mark.parametrize(
    ("heading", "train", "test"),
    [
        ("split", "Training set", "TESTING"),
        ("group", "tr", "held-out"),
        ("set", "train", "eval"),
        ("phase", "train", "dev"),
        ("is_test", "0", "1"),
        ("Train", "TRUE", "FALSE"),
        ("test", "", "x"),
    ],
)
def test_the_usual_words_and_flags_for_sides(takes, heading, train, test):
    lines = [line.replace("train", train).replace("test", test) for line in CELLS]
    assert listed(skeletons(takes, f"path,label,subject,{heading}", *lines)) == EXPECTED


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("subject_id", "1,1,2,3"), ("partition", "Train,tr,train,test"), ("file", "a.npy,b,c,d")],
)
def test_two_columns_that_agree_are_one(takes, heading, cells):
    assert listed(skeletons(takes, *with_column(heading, cells))) == EXPECTED


def test_the_names_of_classes_are_preferred_to_their_numbers(takes):
    lines = with_column("class_id", "0,1,0,1", header="path,class_name,subject,split")
    assert listed(skeletons(takes, *lines)) == EXPECTED


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (with_column("person", "1,2,3,4"), "subject and person both give the subject.* line 3"),
        (with_column("xview", "train,test,train,test"), "split and xview both give the split"),
        (with_column("label", "1,1,2,2"), "both give the label"),
        (with_column("video", "b,a,c,d", "file,label,subject,split"), "both give the path"),
        (with_column("how", "train,train,tset,test"), "line 4: .* not tset.* column how"),
        (with_column("as", "xsub_train,xsub_train,xsub_train,xsub_val"), "not xsub_train"),
        (["path,label,fold", "a,wave,1", "b,clap,2"], "column fold is no split, rename"),
        (with_column("rep_start", "1,2,3,4"), "rep_start looks like the start or the end"),
        (with_column("t0", "1,2,3,4"), "t0 looks like the start or the end"),
        (with_column("frames", "1-9,2-9,3-9,4-9"), "frames looks like the start or the end"),
        (["path,label,time,duration", "a,wave,0.1,0.3"], "time looks like the start or the end"),
        (with_column("start_time", "0,0,0,0"), "start_time has no end or duration"),
        (with_column("stop", "9,9,9,9"), "stop has no start"),
    ],
)
def test_a_column_that_would_change_the_result_is_never_dropped(takes, lines, words):
    with pytest.raises(InputError, match=f"labels.csv: .*{words}"):
        skeletons(takes, *lines)


def test_each_unused_column_is_named_once(cli, takes):
    header = "path,label,subject,split,gender,set,duration,distance to camera,"
    lines = [f"{line},0,{number},1.5,2,remark" for number, line in enumerate(CELLS)]
    (takes / "labels.csv").write_text("\n".join([header, *lines]))
    outcome = cli("prepare", "-c", "skeleton-folder.yaml", "--data.root", takes, "--json")
    assert (outcome.json["train"], outcome.json["test"]) == (3, 1)
    assert outcome.err.count("not used: gender, set, duration, distance to camera, column 9.") == 1


def test_a_workbook_stands_for_labels_csv_and_may_not_differ_from_one(takes):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("takes")
    for line in ["File,Action,Participant,Set", *CELLS]:
        sheet.append(line.split(","))
    book.save(takes / "Labels.xlsx")
    assert listed(skeletons(takes)) == EXPECTED
    assert listed(skeletons(takes, "path,label,subject,split", *CELLS)) == EXPECTED
    with pytest.raises(InputError, match=r"Labels\.xlsx and .*labels\.csv differ"):
        skeletons(takes, "path,label,subject,split", *CELLS[1:])


# Spans


def session_lines(header, *cells):
    actions = zip(("arm", "leg", "arm"), cells, strict=True)
    return [f"path,label,{header}", *(f"session,{label},{span}" for label, span in actions)]


FRAMES = ("36,108", "150,225", "288,360")
SECONDS = ("1.2,3.6", "5,7.5", "9.6,12")


@pytest.mark.parametrize(
    "lines",
    [
        session_lines("start,end", *FRAMES),
        session_lines("frame_start,frame_end", *FRAMES),
        session_lines("begin,stop", *FRAMES),
        session_lines("StartFrame,length", "36,72", "150,75", "288,72"),
        session_lines("first_frame,last_frame", "36,107", "150,224", "288,359"),
        session_lines("start,end", *SECONDS),
        session_lines("start (s),stop (s)", *SECONDS),
        session_lines("starttime,endtime", *SECONDS),
        session_lines("onset,duration", "1.2,2.4", "5,2.5", "9.6,2.4"),
        session_lines("from,to", "0:01.2,0:03.6", "00:05,00:00:07.500", "0:09.6,0:12"),
        session_lines("start_ms,end", "1200,3600", "5000,7500", "9600,12000"),
        session_lines("start [s],end [s]", '"1,2","3,6"', '5,"7,5"', '"9,6",12'),
        session_lines(
            "start,end,start_seconds,end_seconds", *map(",".join, zip(FRAMES, SECONDS, strict=True))
        ),
    ],
    ids=lambda lines: lines[0].removeprefix("path,label,"),
)
def test_spans_in_any_unit_are_the_same_frames(session, lines):
    assert spans(skeletons(session, *lines)) == SPANS
    assert spans(skeletons(session, untrimmed=True)) == SPANS


def test_minutes_and_hours_count_as_on_a_clock(root):
    np.save(root / "session", joints_of(frames=4000))
    lines = session_lines("start,end", "0:10,0:30", "1:30,2:00", "1:00:10,1:01:00.2")
    assert spans(skeletons(root, *lines, frame_rate=1)) == [(10, 30), (90, 120), (3610, 3660)]


BORIS_AGGREGATED = """\
Observation id,Observation date,Time offset (s),Media duration (s),FPS (frame/s),Subject,Behavior,\
Behavioral category,Behavior type,Start (s),Stop (s),Duration (s),Media file name,\
Image index start,Image index stop,Comment start,Comment stop
monday,2024-03-09 14:05:59,0.000,13.333,30.000,No focal subject,arm,limbs,STATE,1.200,3.600,2.400,\
C:\\videos\\session.mp4,36,108,sits down first,
monday,2024-03-09 14:05:59,0.000,13.333,30.000,No focal subject,leg,limbs,STATE,5.000,7.500,2.500,\
C:\\videos\\session.mp4,NA,NA,,
monday,2024-03-09 14:05:59,0.000,13.333,30.000,No focal subject,arm,limbs,STATE,9.600,12.000,2.400,\
C:\\videos\\session.mp4,288,360,,"""
BORIS_EVENTS = """\
Observation id,monday
Time offset (s),0.0

Time,Media file path,Total length,FPS,Subject,Behavior,Comment,Status
1.200,/home/anna/session.avi,13.33,30.0,,arm,,START
3.600,/home/anna/session.avi,13.33,30.0,,arm,,STOP
5.000,/home/anna/session.avi,13.33,30.0,,leg,,START
7.500,/home/anna/session.avi,13.33,30.0,,leg,,STOP
9.600,/home/anna/session.avi,13.33,30.0,,arm,,START
12.000,/home/anna/session.avi,13.33,30.0,,arm,,STOP"""
ELAN = """\
Begin Time - hh:mm:ss.ms,Begin Time - ss.msec,End Time - msec,Duration - ss.msec,Gesture
00:00:01.200,1.2,3600,2.4,arm
00:00:05.000,5.0,7500,2.5,leg
00:00:09.600,9.6,12000,2.4,arm""".replace(",", "\t")


@pytest.mark.parametrize("export", [BORIS_AGGREGATED, BORIS_EVENTS, ELAN], ids=["1", "2", "3"])
def test_the_exports_of_boris_and_elan(session, export):
    data = skeletons(session, export)
    assert spans(data) == SPANS
    assert [(row.label, row.subject) for row in data.catalogue.rows] == [
        ("arm", ""),
        ("leg", ""),
        ("arm", ""),
    ]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (session_lines("start,end", "2,5", "7,10", "11,13"), r"last 3 frames.* start \(s\)"),
        (session_lines("begin,stop", "0,9", "9,18", "1,17"), r"after frame 18.* start \(s\)"),
        (session_lines("start,end", "0,900", "5000,7500", "9600,12000"), r"start \(ms\)"),
        (session_lines("start,end", "36,108", '950,"1,025"', "288,360"), "thousands separator"),
        (session_lines("start_time,end_time", *FRAMES), r"line 2 .* ends at 108\.00 s.* 13\.33 s"),
        (session_lines("start_frame,end_frame", *SECONDS), "line 2: start_frame is 1.2"),
        (session_lines("start,end", "36,108", "150,", "288,360"), "line 3 needs both"),
        (session_lines("start,end", "36,108", "150,150", "288,360"), "line 3: the start must"),
        (session_lines("start,end", "36,108", "-5,150", "288,360"), "line 3: start is -5"),
        (session_lines("start,begin,end", "1,1,99", "2,3,99", "4,4,99"), "disagree in line 3"),
        ([BORIS_AGGREGATED.replace("30.000", "25.000")], "--data.dataset.frame_rate 25"),
        ([BORIS_AGGREGATED.replace("288,360", "240,300")], "frames 240 to 300, and its seconds"),
        ([BORIS_AGGREGATED.replace(",0.000,", ",2.000,")], r"Time offset \(s\)"),
        ([BORIS_EVENTS.rpartition("\n")[0]], "line 9 has no STOP"),
    ],
)
def test_spans_that_cannot_be_meant_are_refused_each_time(session, lines, words):
    for _ in range(2):
        with pytest.raises(InputError, match=words):
            skeletons(session, *lines)


def test_short_actions_are_believed_once_their_unit_is_named(session):
    lines = session_lines("start_frame,end_frame", "2,5", "7,10", "11,13")
    assert spans(skeletons(session, *lines)) == [(2, 5), (7, 10), (11, 13)]


def test_an_overlap_of_a_few_frames_is_shared_out_and_a_real_one_refused(session):
    lines = session_lines("start,end", "36,109", "108,225", "221,360")
    assert spans(skeletons(session, *lines, untrimmed=True)) == [(36, 108), (108, 223), (223, 360)]

    for cells in (("36,120", "108,225", "288,360"), ("36,108", "104,108", "288,360")):
        with pytest.raises(InputError, match="two of its actions overlap, at frame 10"):
            skeletons(session, *session_lines("start,end", *cells), untrimmed=True)


@pytest.mark.parametrize(
    ("origin", "header", "cells"),
    [
        (0, "start,end", ("20,40", "60,75", "85,110")),
        (1000, "start (s),end (s)", ("2,4", "6,9", "10,12.5")),
        (3, "start (s),end (s)", ("5,7", "9,12", "13,15.5")),
    ],
)
def test_spans_land_on_their_motion_in_a_table_with_times(root, origin, header, cells):
    # Ten frames a second, of which every other is dropped from 6 to 9 s.
    times = np.delete(np.arange(150), np.arange(61, 90, 2)) / 10
    table = write_table(root / "session.csv", joints_of(frames=len(times))).read_text().splitlines()
    stamps = ["time", *(f"{origin + time:.3f}" for time in times)]
    (root / "session.csv").write_text("\n".join(map(",".join, zip(stamps, table, strict=True))))

    cut = skeletons(root, *session_lines(header, *cells))
    assert spans(cut) == [(20, 40), (60, 75), (85, 110)]
    assert spans(skeletons(root, untrimmed=True)) == [(60, 120), (180, 270), (300, 375)]


def test_another_frame_rate_moves_the_spans_and_is_refused_without_the_raw_files(session):
    lines = session_lines("start (s),end (s)", *SECONDS)
    assert spans(skeletons(session, *lines)) == SPANS
    slower = [(24, 72), (100, 150), (192, 240)]
    data = skeletons(session, frame_rate=20)
    assert spans(data) == slower
    data.catalogue.cache.confirm()  # as a command does that accepts the recordings

    (session / "session.npy").unlink()
    assert spans(skeletons(session, frame_rate=20)) == slower
    with pytest.raises(InputError, match=r"frame_rate is 25\.0, and .* cached with 20\.0"):
        skeletons(session, frame_rate=25)


def test_another_frame_rate_converts_a_table_with_times_again(root):
    table = write_table(root / "take.csv", joints_of(frames=21)).read_text().splitlines()
    stamps = ["time", *(str(frame / 10) for frame in range(21))]
    (root / "take.csv").write_text("\n".join(map(",".join, zip(stamps, table, strict=True))))
    lengths = [skeletons(root, frame_rate=rate).catalogue.recordings[0].frames for rate in (30, 20)]
    assert lengths == [61, 41]


def write_radar(path):
    clouds = np.random.default_rng(0).uniform((0, -1, 2), (0.4, 0.7, 2.3), (60, 20, 3))
    rows = np.c_[np.arange(60).repeat(20), clouds.reshape(-1, 3)]
    np.savetxt(path, rows, "%g", ",", header="frame,x,y,z", comments="")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("radar.csv", write_radar),
        ("frames", lambda path: write_pngs(path, depth_of(frames=6).repeat(10, 0))),
        ("joints.csv", lambda path: write_table(path, joints_of(frames=60))),
    ],
)
def test_a_source_is_opened_once_for_all_its_spans(root, monkeypatch, name, write):
    write(root / name)
    lines = [f"{name},a,{start},{start + 10}" for start in range(0, 60, 10)]
    (root / "labels.csv").write_text("\n".join(["path,label,start,end", *lines]))
    if name == "joints.csv":
        data, reader, method = SkeletonDataModule(root=root), SkeletonReader, "read"
    else:
        data = PointCloudDataModule({"whole_scene": True}, root=root)
        reader, method = DepthReader, "open"

    calls, original = [], getattr(reader, method)
    monkeypatch.setattr(reader, method, lambda *given: calls.append(given) or original(*given))
    assert [len(entry.pieces) for entry in data.catalogue.cache.index.entries] == [1] * 6
    assert len(calls) == 1


def test_a_source_that_cannot_be_read_is_the_fault_of_each_of_its_spans(session):
    shutil.copy(session / "session.npy", session / "other.npy")
    (session / "session.npy").write_bytes((session / "other.npy").read_bytes()[:999])
    with pytest.raises(InputError, match=r"3 of the files(.|\n)*session\.npy:288-360: truncated"):
        skeletons(session, *session_lines("start,end", *FRAMES), "other,arm,36,108")


# What counts as a recording


@pytest.mark.slow
def test_a_phone_scan_is_one_recording(cli, root):
    scan = root / "wave/scan"
    write_pngs(scan / "depth", depth_of(), "{:06}.png")
    write_pngs(scan / "confidence", np.full_like(depth_of(), 2, np.uint8), "{:06}.png")
    path = [f"{50 + frame / 30}, {frame}, 0.01, 0.02, 0.03, 0, 0, 0, 1" for frame in range(6)]
    for name in ("odometry.csv", "poses.txt"):
        (scan / name).write_text("\n".join(["timestamp, frame, x, y, z, qx, qy, qz, qw", *path]))
    (scan / "camera_matrix.csv").write_text("280, 0, 160\n0, 280, 120\n0, 0, 1")

    catalogue = PointCloudDataModule(root=root).catalogue
    assert [row.path for row in catalogue.rows] == ["wave/scan/depth"]
    assert len(read_points(scan)) == 6
    answer = cli("predict", "--ckpt_path=msr", "--data.dataset.frame_rate=15", scan, "--json").json
    assert answer["path"] == str(scan / "depth")


def test_a_folder_of_pose_files_is_one_recording_that_its_take_may_name(root):
    for trial, take in enumerate("ab"):
        (root / take / "labels").mkdir(parents=True)
        for frame, pose in enumerate(joints_of(trial=trial, joints=17), 1):
            keypoints = np.c_[0.5 + pose[:, :2] / 2, np.full(17, 0.9)]
            values = " ".join(map(str, keypoints.ravel()))
            (root / take / f"labels/clip_{frame}.txt").write_text(f"0 0.5 0.5 0.4 0.8 {values}\n")

    data = skeletons(root, "path,label", "a,wave", "b/labels,clap")
    assert [(row.path, row.label) for row in data.catalogue.rows] == [
        ("a/labels", "wave"),
        ("b/labels", "clap"),
    ]
    assert [recording.frames for recording in data.catalogue.recordings] == [16, 16]


def test_a_pyskl_pickle_gives_its_recordings_their_labels_and_sides(root):
    annotations = [
        {"frame_dir": name, "label": trial % 2, "keypoint": joints_of(trial=trial, joints=17)[None]}
        for trial, name in enumerate("abcd")
    ]
    split = {"xsub_train": ["a", "b", "c"], "xsub_val": ["d"]}
    (root / "own.pkl").write_bytes(pickle.dumps({"split": split, "annotations": annotations}))
    sides = ["train", "train", "train", "test"]
    assert listed(skeletons(root)) == list(zip("abcd", "0101", [""] * 4, sides, strict=True))
    assert listed(skeletons(root / "own.pkl")) == listed(skeletons(root))

    lines = [f"own.pkl/{line.rpartition(',')[0]}" for line in CELLS]
    assert listed(skeletons(root, "path,label,subject", *lines)) == EXPECTED
