"""The generated recordings that `make demo` trains on."""

import numpy as np
import pytest

from datamodules.demo import perform


@pytest.mark.parametrize("action", [1, 5])
def test_paired_actions_run_in_opposite_directions(action):
    def widening(depth):
        first, last = (np.ptp(np.nonzero(frame)[1]) for frame in depth[[0, len(depth) // 3]])
        return last - first

    forward, backward = perform(action, 1, 1), perform(action + 1, 1, 1)
    assert widening(forward) > 10 and widening(backward[::-1]) > 10
