"""A sensor's axes, and a trained model's camera for new recordings."""

import numpy as np
import pytest

from datamodules.description import SkeletonDescription, built_in
from datamodules.errors import InputError
from datamodules.sensor import Pinhole, Sensor
from datamodules.settings import PointDataSettings
from datamodules.validation import validated

TRAINED = validated(PointDataSettings, {"dataset": built_in("msr", "point_cloud")})


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_up_turns_that_axis_upwards_and_mirrors_nothing(up):
    axes = np.eye(3, dtype=np.float32)
    direction = axes["xyz".index(up[-1])] * (-1 if up.startswith("-") else 1)
    sensor = Sensor(up=up)
    skeletons = SkeletonDescription(name="", folder="", instructions="", layout=20, up=up)

    cloud_turn, skeleton_turn = (
        sensor.kept_points(axes, sensor.orientation),
        skeletons.upright(axes),
    )
    assert (direction @ cloud_turn).tolist() == [0, -1, 0]
    assert (direction @ skeleton_turn).tolist() == [0, 1, 0]
    assert np.linalg.det(cloud_turn) == np.linalg.det(skeleton_turn) == 1


def new_camera(**changes):
    return TRAINED.make_preprocessor().for_new_recordings(changes).dataset.camera


def test_a_larger_picture_of_the_same_proportions_keeps_the_field_of_view():
    assert new_camera().fitted(640, 480) == Pinhole(640, 480, 560, 560, 320, 240)


def test_a_picture_of_other_proportions_keeps_it_along_its_longer_side():
    assert new_camera().fitted(360, 640) == Pinhole(360, 640, 560, 560, 180, 320)
    assert new_camera(camera={"fx": 365}).fitted(512, 424) == Pinhole(512, 424, 365, 365, 256, 212)


def test_at_the_trained_size_the_camera_changes_only_what_is_given():
    assert new_camera(camera={"fx": 300}).fitted(320, 240) == Pinhole(320, 240, 300, 280, 160, 120)


def test_training_refuses_a_picture_of_another_size():
    with pytest.raises(InputError, match="claims frames of 640 x 480"):
        TRAINED.make_preprocessor().dataset.camera.fitted(640, 480)
