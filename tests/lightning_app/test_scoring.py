"""`test`, `validate` and `predict`."""

import csv
import json
import pathlib

import pytest
import torch
from recordings import moving_block, write

from lightning_app.scores import RecordingVectors, Scores, by_class, macro_means
from lightning_app.tasks.metrics import RecordingMeans


def probabilities(folder):
    with (folder / "probabilities.csv").open() as file:
        return {row[0]: (row[4], [*map(float, row[5:])]) for row in [*csv.reader(file)][1:]}


def test_a_recording_is_averaged_over_its_batches_and_a_repeated_batch_counts_once():
    means, vectors = RecordingMeans(distributed=False), torch.rand(6, 3)
    batches = [(4, slice(0, 1)), (2, slice(1, 3)), (4, slice(3, 6))]
    for number, (recording, rows) in [*enumerate(batches), (0, batches[0])]:
        recordings = torch.full((len(vectors[rows]),), recording)
        batch = {"number": number, "recordings": recordings, "labels": recordings + 1}
        means.update(batch, {"some": vectors[rows]})
    references, scored = means.compute()
    expected = torch.stack([vectors[1:3].mean(0), vectors[[0, 3, 4, 5]].mean(0)])
    torch.testing.assert_close(scored.vectors["some"], expected)
    assert (scored.indices.tolist(), scored.labels.tolist(), len(references)) == ([2, 4], [3, 5], 0)


def test_mean_class_accuracy_counts_only_the_classes_present():
    recordings = RecordingVectors(torch.arange(4), torch.tensor([0, 0, 0, 1]), torch.zeros(4), {})
    summary = Scores(recordings, torch.eye(3)[[0, 0, 2, 1]]).summary()
    assert summary["accuracy"] == 0.75 and summary["mean_class_accuracy"] == pytest.approx(5 / 6)


def test_a_checkpoint_alone_repeats_its_score_under_any_seed(cli, trained, tmp_path):
    flags = ["--ckpt_path", trained / "last.ckpt", "--run_dir", tmp_path, "--seed_everything", 5]
    result = cli("test", *flags, "--json").json
    assert json.loads((tmp_path / "result.json").read_text())["correct"] == result["correct"]
    assert probabilities(tmp_path) == probabilities(trained)


def test_predict_agrees_with_test_for_any_name_and_format(cli, trained, tmp_path):
    depth = moving_block(frames=80)  # more windows than one group holds
    write(tmp_path / "data/a01_s06_e01.mat", depth)
    model = ["--ckpt_path", trained / "last.ckpt"]
    assert cli("test", *model, "--data.root", tmp_path / "data", "--run_dir", tmp_path).status == 0
    [(label, row)] = probabilities(tmp_path).values()
    files = [write(tmp_path / f"my take{suffix}", depth) for suffix in (".bin", ".mat", ".npz")]
    lines = cli("predict", *model, *files, "--json").out.splitlines()
    expected = {"label": label, "probability": pytest.approx(max(row), abs=1e-5)}
    assert [*map(json.loads, lines)] == [{"path": str(file), **expected} for file in files]


def test_predict_names_a_bad_file_and_labels_the_rest(cli, trained, tmp_path):
    good = write(tmp_path / "good.bin", moving_block())
    outcome = cli("predict", "--ckpt_path", trained / "last.ckpt", tmp_path / "gone.bin", good)
    outcome.refused("gone.bin: no such file")
    assert outcome.out.startswith(f"{good}: ")


def test_what_cannot_be_scored_gets_one_line(cli, trained, small, tmp_path):
    last = trained / "last.ckpt"
    (tmp_path / "cut.ckpt").write_bytes(last.read_bytes()[:5000])
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    content = torch.load(last)
    content["hyper_parameters"] = {}
    torch.save(content, tmp_path / "hollow.ckpt")
    content["motion_pde"]["format"] = 99
    torch.save(content, tmp_path / "newer.ckpt")
    wider = ["--model.encoder.widths", "[[8],[8,16],[16,64]]"]
    for arguments, phrase in [
        (["test"], "--ckpt_path"),
        (["test", "--ckpt_path", trained], f"Did you mean {last}?"),
        (["test", "--ckpt_path", tmp_path / "cut.ckpt"], "truncated"),
        (["test", "--ckpt_path", tmp_path / "foreign.ckpt"], "not a motion-pde checkpoint"),
        (["test", "--ckpt_path", tmp_path / "hollow.ckpt"], "not a motion-pde checkpoint"),
        (["test", "--ckpt_path", tmp_path / "newer.ckpt"], "needs a newer motion-pde"),
        (["test", "--ckpt_path", last, "--config", "utd.yaml"], "other classes"),
        (["test", "--ckpt_path", last, "--run_dir", trained], "a training run's result"),
        (["validate", "--ckpt_path", last], "--data.val_subjects"),
        (["fit", *small, "--model.weights", last, *wider], "is (32, 16) there and (64, 16) here"),
    ]:
        assert cli(*arguments).refused(phrase).count("\n") == 1


def test_a_checkpoint_cannot_run_code(cli, trained, msr_root, tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "ran",)

    content = torch.load(trained / "last.ckpt")
    torch.save({**content, "extra": Touch()}, tmp_path / "pickle.ckpt")
    cli("test", "--ckpt_path", tmp_path / "pickle.ckpt").refused("more than tensors")
    assert not (tmp_path / "ran").exists()

    content = torch.load(pathlib.Path(__file__).parents[1] / "released/v1/points/last.ckpt")
    content["motion_pde"]["config"]["trainer"]["callbacks"] = [{"class_path": "no_such.Callback"}]
    torch.save(content, tmp_path / "import.ckpt")
    assert cli("test", "--ckpt_path", tmp_path / "import.ckpt", "--data.root", msr_root).status == 0


def test_precision_recall_and_f1():
    counts = torch.tensor([[3, 1, 0], [0, 0, 0], [2, 0, 0]])
    assert by_class(counts, "abc") == {
        "a": {"precision": 0.6, "recall": 0.75, "f1": pytest.approx(2 / 3), "recordings": 4},
        "c": {"precision": 0, "recall": 0, "f1": 0, "recordings": 2},
    }
    assert macro_means(counts)["macro_f1"] == pytest.approx(1 / 3)
