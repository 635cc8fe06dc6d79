"""A classifier's live stream of depth maps, and the window that labels an action under way."""

import pytest
import torch
from numpy.testing import assert_allclose

from datamodules.demo import perform
from lightning_app import InputError, Model
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.sources import python_source
from lightning_app.followers import WindowPreview
from motion_pde.sliding import SlidingEncoder

FIGURE = perform(1, 1, 1)
AT_15 = {"frame_rate": 15}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def offline(model, depth):
    """Return the probabilities of the recording's last window, by the plain forward pass."""
    clips, video = model.preprocessor.clips, model.preprocessor.read(depth)
    frames, window = clips.scoring_frames(video, clips.windows(len(depth))[-1:])
    return model.calibration.calibrated(model.network(frames[window]).softmax(1)[0])


@pytest.mark.parametrize(
    "settings", [{}, {"frame_stride": 3}, {"normalisation": "clip"}, {"normalisation": "fixed"}]
)
def test_a_stream_gives_each_windows_offline_answer(settings):
    shorter = python_source({"data": {"frames": 5, "points": 256, "dataset": AT_15, **settings}})
    model = Model(Checkpoint.read("msr"), [shorter])
    depth, stream = FIGURE[:18].copy(), model.stream()
    depth[9] = 0
    assert stream.push(depth[9]).label is None

    compared = 0
    for length, frame in enumerate(depth, 1):
        with pytest.raises(InputError, match="camera"):
            stream.push(FIGURE[0, :200])
        latest = stream.push(frame)
        if latest.guess and frame.any():  # a recording loses an empty end
            assert_allclose(latest.probabilities, offline(model, depth[:length]), atol=1e-5)
            compared += 1
    assert compared > 5


def test_a_faster_camera_costs_the_network_no_more_windows(monkeypatch):
    windows, assess = [], WindowPreview.assess

    def counted(self, start):
        windows.append(start)
        return assess(self, start)

    monkeypatch.setattr(WindowPreview, "assess", counted)
    stream = Model.load("msr", {"frame_rate": 60}).stream()
    guesses = sum(bool(stream.push(frame).guess) for frame in FIGURE[:18].repeat(4, 0))
    assert guesses > 20
    assert len(windows) == pytest.approx(guesses / 4, abs=1)


def test_a_stream_goes_through_the_temporal_head(cli, small):
    assert cli("fit", *small, "--model.temporal_head=8", "--run_dir=run").status == 0
    model = Model.load("run/last.ckpt")
    stream = model.stream()
    answers = [stream.push(frame) for frame in FIGURE[:12]]
    assert_allclose(answers[-1].probabilities, offline(model, FIGURE[:12]), atol=1e-5)


def test_a_temporal_head_refuses_a_batch_of_one_clip(cli, small):
    flags = ["--model.temporal_head=8", "--data.batch_size=1", "--data.clips_per_recording=1"]
    cli("fit", *small, *flags).refused("at least 2 clips")


@torch.inference_mode()
def test_the_latest_window_reuses_its_work_and_keeps_no_more_as_it_goes_on(monkeypatch):
    pooled, pool = [], SlidingEncoder._pool

    def counted(self, layer, paths):
        pooled.append(len(paths))
        return pool(self, layer, paths)

    monkeypatch.setattr(SlidingEncoder, "_pool", counted)
    model = Model.load("msr", AT_15)
    observer = model.preprocessor.observer(model.checkpoint.profile)
    watcher = observer.watcher(memory=10)
    preview = WindowPreview(model.network, watcher.live_window())

    kept = []
    for index in range(120):
        frame = FIGURE[index % len(FIGURE)]
        watcher.push(observer.clean(frame))
        watcher.judge()
        assert preview.update() == ""
        preview.assess(start=0)
        remembered = index + 1 - preview.window.stale_before
        sliding = preview.sliding[-1]
        kept.append((remembered, len(sliding.points), len(sliding.features)))

    assert pooled[-3:] == [2, 3, 4]
    assert len(set(kept[60:])) == 1
    assert model.stream()._followed[None].follower.preview.sliding
