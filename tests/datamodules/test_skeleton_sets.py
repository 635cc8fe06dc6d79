"""Whole skeleton data sets, raw and packed, through `motion-pde prepare`."""

import pathlib
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
import skeletons
import torch
from skeletons import person, write

from datamodules import SkeletonDataModule
from datamodules.errors import InputError

pytestmark = pytest.mark.slow

TRAIN = {
    "S001C001P001R001A001": [person(1, 1)],
    "S001C002P002R001A050": [person(1, 2), person(3, 2, x=1)],
    "S002C003P001R002A060": [person(3, 1, frames=30)],
}
TEST = {"S002C002P003R001A002": [person(2, 3)], "S003C003P006R001A003": [person(3, 6)]}


@pytest.fixture
def prepare(cli):
    def run(config, root, *flags):
        return cli(
            "prepare", "--config", f"{config}-skeleton.yaml", "--data.root", root, "--json", *flags
        )

    return run


def counts(outcome):
    return outcome.json["train"], outcome.json["test"]


def data_at(root, config="ntu60"):
    return SkeletonDataModule(config, root=root)


def everything(root):
    """The labels and the scored clips of each split."""
    data = data_at(root)
    return [
        (
            [r.label for r in data.select().recordings(split)],
            [(b["clips"], b["people"]) for b in data.scoring_dataloader(split)],
        )
        for split in ("train", "test")
    ]


@pytest.fixture
def raw(tmp_path):
    for name, people in (TRAIN | TEST).items():
        write(tmp_path / f"raw/{name}.skeleton", *people)
    return tmp_path / "raw"


@pytest.mark.parametrize(
    ("config", "protocol", "expected"),
    [
        ("ntu60", "xsub", (3, 2)),
        ("ntu60", "xview", (4, 1)),
        ("ntu120", "xsub", (4, 3)),
        ("ntu120", "xset", (4, 3)),
    ],
)
def test_the_four_ntu_protocols(prepare, raw, config, protocol, expected):
    write(raw / "S018C001P045R001A120.skeleton", person(1, 45))
    write(raw / "S032C001P041R001A061.skeleton", person(1, 41))
    assert counts(prepare(config, raw, "--data.protocol", protocol)) == expected


def test_validation_subjects_come_from_the_training_side_alone(prepare, raw):
    report = prepare("ntu60", raw, "--data.protocol=xview", "--data.val_subjects=[1]").json
    assert [report[split] for split in ("train", "val", "test")] == [3, 1, 1]
    prepare("ntu60", raw, "--data.protocol=xset").refused("xsub or xview, not xset")


def test_nobody_is_left_out_quietly_and_a_truncated_file_is_not(prepare, raw):
    (raw / "S001C001P001R001A007.skeleton").write_text("2\n0\n0\n")
    (raw / "NTU_RGBD_samples_with_missing_skeletons.txt").write_text(
        "a\nb\n\nS001C001P001R001A001\n"
    )
    report = prepare("ntu60", raw).json
    [listed, nobody] = (file["reason"] for file in report["left_out"])
    assert report["train"] == 2 and "listed in" in listed and nobody == "no frame has a body"
    (raw / "S001C001P001R001A008.skeleton").write_text("2\n0\n")
    prepare("ntu60", raw).refused("A008.skeleton: truncated: it ends in frame 2 of 2")


def test_a_zip_in_the_root_is_read_when_nothing_is_unpacked(raw, tmp_path):
    shutil.make_archive(tmp_path / "download/skeletons", "zip", raw)
    assert (
        data_at(tmp_path / "download").catalogue.fingerprint == data_at(raw).catalogue.fingerprint
    )


PACKERS = {
    "CTR-GCN": lambda root: skeletons.write_ctr_gcn(root / "NTU60_CS.npz", TRAIN, TEST),
    "compressed": lambda root: skeletons.write_ctr_gcn(
        root / "NTU60_XSub.npz", TRAIN, TEST, np.savez_compressed
    ),
    "ST-GCN": lambda root: skeletons.write_st_gcn(root / "xsub", TRAIN, TEST) / "train_data.npy",
    **{
        f"pyskl {n}": lambda root, n=n: skeletons.write_pyskl(
            root / "ntu60_3danno.pkl", TRAIN, TEST, n
        )
        for n in (2, 4, 5)
    },
}


@pytest.mark.parametrize("packer", PACKERS)
def test_packed_files_give_the_batches_of_the_raw_ones(raw, tmp_path, packer):
    file, expected = PACKERS[packer](tmp_path / "packed"), everything(raw)
    for root in (file, tmp_path / "packed"):
        tolerance = 4e-3 if "pyskl" in packer else 1e-5  # pyskl keeps float16
        torch.testing.assert_close(everything(root), expected, atol=tolerance, rtol=0)


def test_a_second_slot_that_copies_the_first_is_nobody(tmp_path):
    doubled = {name: [people[0]] * 2 for name, people in TEST.items()}
    [_, (_, [(clips, _)])] = everything(
        skeletons.write_ctr_gcn(tmp_path / "any.npz", TRAIN, doubled)
    )
    assert len(clips) == 2


def test_a_packed_file_is_not_loaded_whole(tmp_path):
    x = np.zeros((200, 300, 150), np.float32)
    x[:, :20, :75] = person().reshape(20, 75)
    other = np.pad(person(subject=2).reshape(1, 20, 75), [(0, 0), (0, 0), (0, 75)])
    np.savez(tmp_path / "a.npz", x_train=x, y_train=np.eye(60)[[0] * 200], x_test=other, y_test=[0])
    data = data_at(tmp_path / "a.npz")
    tracemalloc.start()
    recordings = data.select().recordings("train")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(recordings) == 200 and peak < x.nbytes / 3


def test_the_protocol_picks_among_packed_files(prepare, tmp_path):
    skeletons.write_ctr_gcn(tmp_path / "NTU60_CS.npz", TRAIN, TEST)
    views = skeletons.write_ctr_gcn(tmp_path / "NTU60_CV.npz", TEST, TRAIN)
    assert counts(prepare("ntu60", tmp_path)) == (3, 2)
    assert counts(prepare("ntu60", tmp_path, "--data.protocol=xview")) == (2, 3)
    prepare("ntu60", views).refused("Pass --data.protocol xview")
    prepare("pku", views, "--data.protocol=xview").refused("60 classes, not 51")
    prepare("ntu60", tmp_path, "--data.val_subjects=[1]").refused("does not say who performs")
    skeletons.write_pyskl(tmp_path / "ntu60_3danno.pkl", TRAIN, TEST)
    prepare("ntu60", tmp_path).refused("NTU60_CS.npz", "ntu60_3danno.pkl", "Pass one")


@pytest.mark.parametrize("packer", ["CTR-GCN", "ST-GCN", "pyskl 4"])
def test_a_truncated_packed_file_is_named(prepare, tmp_path, packer):
    file = PACKERS[packer](tmp_path)
    file.write_bytes(file.read_bytes()[:-3000])
    prepare("ntu60", tmp_path).refused(f"{file}: truncated")


def test_a_pickle_cannot_run_code(prepare, tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "ran",)

    labels = skeletons.write_st_gcn(tmp_path / "xsub", TRAIN, TEST) / "val_label.pkl"
    for file in (labels, tmp_path / "ntu60_3danno.pkl"):
        file.write_bytes(pickle.dumps({"split": Touch()}))
        prepare("ntu60", file).refused(file.name, "only arrays and plain data")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "names", [("0002-L", "0002-M", "0003-L"), ("A01N01-L", "A01N01-M", "A01N02-L")]
)
def test_pku_videos_are_cut_at_their_labels(prepare, tmp_path, names):
    root = skeletons.write_pku(tmp_path, names)
    outcome = prepare("pku", root)
    assert counts(outcome) == (4, 2) and counts(prepare("pku", root, "--data.protocol=xview")) == (
        2,
        4,
    )
    assert outcome.json["left_out"][0]["path"].endswith(f"{names[0]}.txt:26-29")
    data = data_at(root, "pku")
    assert [(r.label, r.frames) for r in data.select().recordings("test")] == [(0, 20), (13, 20)]
    assert next(iter(data.test_dataloader()))["people"].tolist() == [[0, 0], [1, 2]]


def test_what_is_wrong_with_a_pku_root_is_named(prepare, tmp_path):
    root = skeletons.write_pku(tmp_path)
    video = root / "Skeleton/0002-L.txt"
    video.write_text("\n".join(video.read_text().splitlines()[:40]))
    (root / "Label/0002-M.txt").unlink()
    prepare("pku", root).refused("0002-L.txt:30-50: truncated", "0002-M.txt: it has no label file")
    (root / "Skeleton/0003-L.txt").unlink()
    assert "lists this video" in prepare("pku", root).out
    (root / "Split/cross-subject.txt").unlink()
    prepare("pku", root).refused("cross-subject.txt")


def test_pku_labels_may_stay_zipped_beside_the_unpacked_skeletons(tmp_path):
    root = skeletons.write_pku(tmp_path / "pku")
    expected = SkeletonDataModule("pku", root=str(root)).catalogue.fingerprint
    for name in ("Label", "Split"):
        shutil.make_archive(str(root / name), "zip", root / name)
        shutil.rmtree(root / name)
    assert SkeletonDataModule("pku", root=str(root)).catalogue.fingerprint == expected
    shutil.rmtree(root / "Skeleton")
    (root / "Skeleton.7z").write_text("7z")
    with pytest.raises(InputError, match=r"Unpack a \.7z"):
        SkeletonDataModule("pku", root=str(root), cache_dir=str(tmp_path / "new")).prepare_data()
