"""A DataModule's arguments: their defaults, their checks, and changing them afterwards."""

import inspect
import logging
import subprocess
import sys
from dataclasses import FrozenInstanceError, fields

import lightning
import numpy as np
import pytest
import torch
from own import write_own
from skeletons import UTD, person

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.description import built_in
from datamodules.errors import InputError
from datamodules.settings import SkeletonAugmentation


@pytest.fixture(scope="module")
def utd_folder(tmp_path_factory):
    """A user's own arrays, with UTD-MHAD's order of joints."""
    root = tmp_path_factory.mktemp("mine")
    for action, label in enumerate(("right", "left"), 1):
        for subject, split in enumerate(("train", "train", "test"), 1):
            (root / split / label).mkdir(parents=True, exist_ok=True)
            np.save(root / split / label / f"{subject}.npy", person(action, subject)[:, UTD])
    return root


@pytest.fixture
def data(msr_root):
    return PointCloudDataModule("msr", root=msr_root, frames=4, points=16, batch_size=2)


def test_a_description_needs_only_what_differs(utd_folder):
    data = SkeletonDataModule({"layout": "utd"}, root=utd_folder)
    assert data.dataset.layout == "utd"
    assert data.classes == ["left", "right"]
    assert next(iter(data.train_dataloader()))["clips"].shape == (4, 32, 20, 3)


def test_a_description_may_be_left_out(utd_folder, tmp_path):
    assert SkeletonDataModule(root=utd_folder).clip_shape == (32, 20)
    root = write_own(tmp_path, "depth")
    data = PointCloudDataModule(root=root)
    assert data.settings == PointCloudDataModule("depth-folder", root=root).settings
    assert (data.clip_shape, data.frame_stride, data.settings.views) == ((16, 512), 2, 2)


def test_arguments_win_over_the_defaults_for_custom_data_key_by_key(utd_folder):
    data = SkeletonDataModule(root=utd_folder, frames=120, augmentation={"yaw": 0})
    assert (data.frames, data.batch_size) == (120, 16)
    assert (data.augmentation.yaw, data.augmentation.scale) == (0, 0.2)


def test_a_group_that_is_given_as_an_object_is_taken_whole(utd_folder):
    data = SkeletonDataModule(root=utd_folder, augmentation=SkeletonAugmentation())
    assert data.augmentation == SkeletonAugmentation()


@pytest.mark.parametrize("dataset", ["utd", built_in("utd", "skeleton")], ids=["name", "dict"])
def test_a_benchmark_has_the_papers_defaults(dataset):
    data = SkeletonDataModule(dataset)
    assert (data.frames, data.batch_size, data.num_classes) == (120, 128, 27)


@pytest.mark.parametrize("kind", [PointCloudDataModule, SkeletonDataModule])
def test_the_signature_has_every_setting_with_its_default(kind):
    parameters = inspect.signature(kind).parameters
    assert list(parameters) == [field.name for field in fields(kind.settings_class)]
    assert parameters["batch_size"].default == kind("msr").batch_size


def test_a_setting_that_is_assigned_takes_effect(data):
    assert next(iter(data.train_dataloader()))["clips"].shape == (2, 4, 16, 3)
    catalogue = data.catalogue
    data.frames, data.batch_size = 3, 5
    assert next(iter(data.train_dataloader()))["clips"].shape == (5, 3, 16, 3)
    assert data.hparams["frames"] == 3
    assert data.catalogue is catalogue


def test_assigning_the_validation_subjects_splits_the_recordings_again(data):
    assert not data.select().recordings("val")
    data.val_subjects = [2]
    assert {recording.subject for recording in data.select().recordings("val")} == {"2"}


def test_a_wrong_assignment_is_refused_and_changes_nothing(data):
    before = data.settings
    with pytest.raises(InputError, match="frames must be"):
        data.frames = 0
    with pytest.raises(FrozenInstanceError):
        data.augmentation.yaw = 1
    data.points = 16
    assert data.settings == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"frame": 8}, "no setting called frame"),
        ({"augmentation": {"yaw": -1}}, "yaw must be"),
        ({"augmentation": 3}, "must map settings"),
        ({"durations": [3, 2, 1]}, "three rising numbers"),
        ({"protocol": "xview"}, "is xsub, not xview"),
        ({"val_subjects": [9]}, "some of the training subjects"),
        ({"val_subjects": [1], "as_published": True}, "val_subjects forbids"),
        ({"windows": "all", "clips_per_recording": 2}, "needs random windows"),
        ({"untrimmed": True, "labels_per_class": 1}, "does not apply"),
        ({"dataset": {"axes": "ros", "up": "z"}}, "axes is ros and up is z"),
        ({"dataset": {"layout": "utd"}}, "no setting called dataset.layout"),
        ({"dataset": "kinetics"}, "Built in"),
    ],
)
def test_wrong_arguments_are_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        PointCloudDataModule(**{"dataset": "msr"} | arguments)


def test_a_setting_that_is_not_read_gets_a_warning(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("datamodules"), "propagate", True)
    PointCloudDataModule("msr", untrimmed=True, frame_stride=2)
    assert "frame_stride has no effect with untrimmed=True" in caplog.text


def test_a_datamodule_comes_back_from_its_hyperparameters(utd_folder, tmp_path):
    data, path = SkeletonDataModule(root=utd_folder, frames=5), tmp_path / "data.ckpt"
    stored = {data.CHECKPOINT_HYPER_PARAMS_KEY: dict(data.hparams)}
    torch.save(stored | {"pytorch-lightning_version": lightning.__version__}, path)
    assert SkeletonDataModule.load_from_checkpoint(path).settings == data.settings
    assert SkeletonDataModule.load_from_checkpoint(path, frames=7).frames == 7


def test_a_subclass_may_have_arguments_of_its_own():
    class Halved(SkeletonDataModule):
        def __init__(self, length):
            super().__init__("utd", frames=length // 2)
            self.save_hyperparameters()

    data = Halved(20)
    assert (data.frames, data.hparams["length"]) == (10, 20)


def test_a_relative_root_survives_a_change_of_folder(utd_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(utd_folder.parent)
    data = SkeletonDataModule(root=utd_folder.name)
    monkeypatch.chdir(tmp_path)
    assert len(data.catalogue.recordings) == 6


def test_the_settings_need_no_torch():
    script = "import sys, datamodules.settings; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
