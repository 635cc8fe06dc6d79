"""A user's own recordings, labelled by their folders or by a `labels.csv`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from configs import config_of
from own import depth_of, joints_of, write_clouds, write_own, write_pngs, write_table
from PIL import Image
from recordings import clouds_of, write
from scipy.io import savemat
from torch.testing import assert_close

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.errors import InputError
from datamodules.selection import Needs
from lightning_app.report.pictures import draw_contact_sheet

pytestmark = pytest.mark.slow


def data_of(config, root, *flags):
    settings = config_of(config, flags=[f"--data.root={root}", *flags])["data"]
    module = SkeletonDataModule if "skeleton" in config else PointCloudDataModule
    return module(**settings)


def skeletons(root, *names):
    for trial, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / name, joints_of(trial=trial))
    return root


def listing(root, *flags):
    """Each recording's name, with its class and its side."""
    data = data_of("skeleton-folder.yaml", root, *flags)
    names = [*data.classes, None]
    data.select().require_recordings()
    return {Path(r.path).stem: (names[r.label], r.split) for r in data.catalogue.recordings}


def test_folders_give_the_split_and_the_class_also_in_a_zip(tmp_path):
    names = ("Train/c10/a", "Train/C2/monday/b", "TEST/c2/c", "unlabelled/d", "Train/e", "stray")
    root = skeletons(tmp_path / "root/wrapped", *names, "Train/c10/.hidden").parent
    found = listing(root)
    assert found == listing(shutil.make_archive(tmp_path / "root", "zip", root))
    assert found == {
        "a": ("c10", "train"),
        "b": ("c2", "train"),
        "c": ("c2", "test"),
        "d": (None, "train"),
        "e": (None, "train"),
    }
    assert data_of("skeleton-folder.yaml", root).classes == ["c2", "c10"]


TABLE = "path,label,subject,split\nx/a.npy,wave,1,train\nx/b.npy,clap,1,train\nc.npy,wave,2,test\n"
TABLE += "d.npy,,2,\ne.npy,,3,\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace("\n", "\r\n;;;\r\n"),
        "Our recordings\n\n" + TABLE.replace(",", "\t").replace("x/", ".\\X\\"),
        TABLE.replace(",", " , ")
        .replace("path", "Path")
        .replace("wave , 2 , test", "WAVE,2.0,Test"),
        TABLE + "c.npy,wave,2,test\n",
    ],
)
def test_labels_as_a_spreadsheet_saves_them(tmp_path, text):
    (skeletons(tmp_path, "x/a", "x/b", *"cdef") / "Labels.CSV").write_bytes(text.encode())
    assert listing(tmp_path) == {
        "a": ("wave", "train"),
        "b": ("clap", "train"),
        "c": ("wave", "test"),
        "d": (None, "test"),  # its subject is scored, so it is never trained on
        "e": (None, "train"),
    }


@pytest.mark.parametrize(
    "tables", [{"": "test/a.npy,p\ntrain/b.npy,q"}, {"test": "a.npy,p", "train": "b.npy,q"}]
)
def test_where_labels_give_no_split_the_folders_do(tmp_path, tables):
    skeletons(tmp_path, "test/a", "train/b")
    for folder, text in tables.items():
        (tmp_path / folder / "labels.csv").write_text(f"path,label\n{text}")
    assert listing(tmp_path) == {"a": ("p", "test"), "b": ("q", "train")}


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["labelled/p/a", "labelled/q/b", "unlabelled/c"], ["p", "q"]),
        (["data/p/a", "data/q/b", "notes"], ["p", "q"]),
        (["train_set/p/a", "test_set/q/b"], ["p", "q"]),
        (["valid/a", "invalid/b"], ["invalid", "valid"]),
    ],
)
def test_the_classes_of_other_plausible_layouts(tmp_path, names, classes):
    found = listing(skeletons(tmp_path, *names))
    assert sorted(found[name][0] for name in "ab") == classes and "notes" not in found


def test_a_split_may_be_a_zip_of_like_names_or_made_of_links(tmp_path):
    root = skeletons(tmp_path / "root", "all/p/a", "train/q/a")
    (root / "train/p").symlink_to(root / "all/p")
    np.save(skeletons(tmp_path / "more", "r/a") / "r/a", joints_of(2))
    shutil.make_archive(root / "test", "zip", tmp_path / "more")
    recordings = data_of("skeleton-folder.yaml", root).catalogue.recordings
    assert [(r.label, r.split) for r in recordings] == [(0, "train"), (1, "train"), (2, "test")]


def test_listed_subjects_are_the_only_ones_used_and_must_exist(tmp_path):
    (skeletons(tmp_path, "x/a", "x/b", *"cdef") / "labels.csv").write_text(TABLE)
    flags = "--data.dataset.train_subjects=[2]", "--data.dataset.test_subjects=[1]"
    sides = {name: side for name, (_, side) in listing(tmp_path, *flags).items()}
    assert sides == {"a": "test", "b": "test", "c": "train", "d": "train"}
    with pytest.raises(InputError, match="subject 7"):
        listing(tmp_path, "--data.dataset.test_subjects=[7]")


@pytest.fixture
def prepare(cli, tmp_path):
    def run(*flags, config="skeleton-folder.yaml"):
        return cli("prepare", "-c", config, "--data.root", tmp_path, "--json", *flags)

    return run


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("where,what\na.npy,wave", "path and label"),
        (TABLE + "c.npy,clap,2,test", "lines 4 and 7 disagree"),
        (TABLE + "f.npy,clap,2,maybe", "line 7: the split is train or test"),
        (TABLE + "f.npy,clap,2,", "line 7 has no split"),
        (TABLE + "f.npy,clap, twice,2,test", "line 7 has more cells"),
        (TABLE + "gone.npy,clap,2,test", "gone.npy: labels.csv lists it"),
    ],
)
def test_a_mistake_in_the_labels_is_named(prepare, tmp_path, text, words):
    (skeletons(tmp_path, "x/a", "x/b", *"cdef") / "labels.csv").write_text(text)
    prepare().refused("labels.csv", words)


def test_with_no_split_whole_subjects_are_held_out_and_that_is_said(prepare, tmp_path):
    rows = [f"{n}.npy,{'ab'[n % 2]},{('Cy', 'al', 'Bo')[n % 3]}" for n in range(6)]
    skeletons(tmp_path, *"012345").joinpath("labels.csv").write_text(
        "\n".join(["path,label,subject", *rows])
    )
    assert "these subjects are held out: Bo" in prepare().err
    for flags, held in (([], "25"), (["--data.dataset.test_subjects=[al]"], "14")):
        assert {
            name for name, (_, side) in listing(tmp_path, *flags).items() if side == "test"
        } == {*held}


def test_with_no_subjects_either_some_of_each_class_are_held_out(prepare, tmp_path):
    skeletons(tmp_path, *(f"a/{n}" for n in range(1, 12)), "b/p", "b/q", "c/alone")
    held = [label for label, side in listing(tmp_path).values() if side == "test"]
    assert 1 <= held.count("a") <= 5 and held.count("b") == 1 and "c" not in held
    assert "will flatter" in prepare().err


def test_a_changed_label_or_split_is_seen_and_another_root_is_not_mistaken(tmp_path):
    for number, name in enumerate("ab"):
        (skeletons(tmp_path / name, "x/a", "x/b", *"cdef") / "labels.csv").write_text(TABLE)
        np.save(tmp_path / name / "c.npy", joints_of(trial=20 + number))
        os.utime(tmp_path / name / "c.npy", (0, 0))
    prints = [
        data_of("skeleton-folder.yaml", tmp_path / name).catalogue.fingerprint for name in "ab"
    ]
    (tmp_path / "a/labels.csv").write_text(TABLE.replace("clap,1,train", "clap,1,test"))
    assert (
        len({*prints, data_of("skeleton-folder.yaml", tmp_path / "a").catalogue.fingerprint}) == 3
    )


def test_prepare_warns_of_what_looks_wrong_and_draws_a_sheet(prepare, tmp_path):
    (skeletons(tmp_path, "x/a", "x/b", *"cdef") / "labels.csv").write_text(
        TABLE + "f.npy,clap,4,test"
    )
    clean = prepare("--data.dataset.bones=[[0,1],[1,2]]").json
    assert (clean["train"], clean["test"], clean["unlabelled"], clean["warnings"]) == (2, 2, 1, [])
    assert np.asarray(Image.open(clean["sheet"]).convert("L")).min() < 100
    assert "0.0015" in prepare("--data.dataset.unit=0.001").json["warnings"][0]
    assert "--data.dataset.up" in prepare("--data.dataset.up=z").json["warnings"][0]

    (tmp_path / "labels.csv").write_text(TABLE.replace("wave,2", "wave,1"))
    missing, both = prepare().json["warnings"]
    assert "test split has no recording of clap" in missing and "subjects 1 are in both" in both


@pytest.mark.parametrize(("coordinates", "views"), [(3, {"front", "side"}), (2, {"front"})])
def test_a_sheet_shows_the_side_only_if_there_is_depth(tmp_path, coordinates, views):
    for trial, name in enumerate(("train/a", "train/b", "test/a")):
        (tmp_path / name).mkdir(parents=True)
        np.save(tmp_path / name / "take.npy", joints_of(trial=trial)[..., :coordinates])
    sheet = draw_contact_sheet(data_of("skeleton-folder.yaml", tmp_path).select())
    titles = [label.get_text() for axes in sheet.axes for label in axes.get_xticklabels()]
    assert {title.partition(",")[0] for title in titles} == views


def test_prepare_suggests_a_stride_and_a_clip_follows_it(prepare, tmp_path):
    clouds = np.random.default_rng(0).uniform(0, (0.3, 1.7, 0.3), (1000, 20, 3))
    clouds[..., 0] += np.arange(1000)[:, None] / 1000
    for name in ("a/1", "a/2", "b/1", "b/2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, clouds := clouds[:, ::-1] + 0.001)
    from_scratch = prepare("--model.weights=null", config="points-folder.yaml")
    assert "--data.frame_stride 40" in from_scratch.json["warnings"][-1]
    finetuned = prepare(config="points-folder.yaml")  # the shipped weights count 15 frames a second
    assert "--data.frame_stride 20 --data.resample_to 15" in finetuned.json["warnings"][-1]

    flags = ["--data.frames=24", "--data.frame_stride=40", "--data.normalisation=fixed"]
    flags.append("--model.weights=null")
    data = data_of("points-folder.yaml", tmp_path, *flags).select()
    [clip] = data.preprocessor.middle_input(data.open(data.recordings("test")[0]))["clips"]
    assert 1.4 * (clip[-1, :, 0].mean() - clip[0, :, 0].mean()) == pytest.approx(0.92, abs=0.1)


def test_an_absent_or_empty_root_says_how_to_lay_it_out(cli, prepare, tmp_path):
    prepare().refused("holds no recording", "ROOT/train/CLASS/RECORDING")
    cli("fit", "-c", "depth-folder.yaml").refused("does not exist", "--data.root")
    write_own(tmp_path, "skeleton")
    prepare(config="depth-folder.yaml").refused("holds no recording", "16-bit PNG")


def test_a_folder_of_arrays_is_a_recording_only_if_they_are_frames(tmp_path):
    for name in ("a/1", "b/1"):
        (tmp_path / name).mkdir(parents=True)
        for frame, cloud in enumerate(clouds_of(depth_of())):
            np.save(tmp_path / name / f"{frame}.npy", cloud)
    np.save(tmp_path / "a/2.npy", depth_of(2, frames=9))
    write_pngs(tmp_path / "a", depth_of(frames=2), "preview{}.png")
    for kind in ("depth", "ir"):
        write_pngs(tmp_path / "b/2" / kind, depth_of(frames=3))
    (tmp_path / "b/3").mkdir()
    for frame in range(2):
        np.save(tmp_path / f"b/3/{frame}.npy", np.ones((240, 320, 3), np.float32))
    recordings = data_of("depth-folder.yaml", tmp_path).catalogue.recordings
    assert [(r.label, r.frames) for r in recordings] == [(0, 6), (0, 9), (1, 6), (1, 3), (1, 2)]


@pytest.mark.parametrize("kind", ["depth", "points", "skeleton"])
def test_own_recordings_give_the_same_batches_as_the_built_in_reader(tmp_path, kind):
    rows, own, public = ["path,label,subject,split"], tmp_path / "own", tmp_path / "public"
    for action, subject in np.ndindex(2, 3):
        name, numbers = f"a{action + 1}_s{subject + 1}_t1", (action + 1, subject + 1)
        if kind == "skeleton":
            path = write_table(own / f"{name}.csv", joints := joints_of(*numbers, joints=20))
            public.mkdir(exist_ok=True)
            savemat(public / f"{name}_skeleton.mat", {"d_skel": joints.transpose(1, 2, 0)})
        else:
            write(public / f"{name}_depth.mat", depth := depth_of(*numbers))
            path = own / name
            write_pngs(path, depth) if kind == "depth" else write_clouds(path, clouds_of(depth))
        rows.append(
            f"{path.name},class {action},{subject + 1},{'test' if subject == 1 else 'train'}"
        )
    (own / "labels.csv").write_text("\n".join(rows))
    if kind == "skeleton":
        ours = data_of("skeleton-folder.yaml", own, "--data.dataset.layout=utd")
        theirs = data_of("utd-skeleton.yaml", public, "--data.dataset.layout=utd")
    else:
        same = ["--data.augmentation.yaw=0.2", "--data.augmentation.pitch=0"]
        same += ["--data.augmentation.speed=0", "--data.frames=8", "--data.points=256"]
        same += ["--data.frame_stride=2", "--model.weights=null"]
        ours = data_of(f"{kind}-folder.yaml", own, *same)
        theirs = data_of("utd.yaml", public, *same)

    def batches(data):
        needs = Needs(labels=False)
        loaders = data.train_dataloader(needs), data.scoring_dataloader("test", needs)
        return [[batch | {"split": 0} for batch in loader] for loader in loaders]

    assert all(batches(ours))
    assert_close(batches(ours), batches(theirs), atol=1e-5, rtol=0)
