"""Depth maps as the cache packs them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from datamodules.points.codec import pack, unpack
from datamodules.points.video import back_project


@pytest.mark.parametrize("filled", [0, 0.001, 0.5, 1])
@pytest.mark.parametrize("spread", [1, 100, 65535])
def test_packed_depth_gives_the_very_same_points(filled, spread):
    rng = np.random.default_rng(0)
    depth = (65535 - rng.integers(0, spread, (61, 83))) * (rng.random((61, 83)) < filled)
    depth, count = depth.astype(np.uint16), np.count_nonzero(depth)
    chosen = rng.permutation(count).astype(np.uint32)
    expected = back_project(depth, chosen, 40.0 - 7, 30.0 - 5, 90.0, 80.0)
    assert_array_equal(unpack(pack(depth, 5, 7), count, chosen, 40.0, 30.0, 90.0, 80.0), expected)
