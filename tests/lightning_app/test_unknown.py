"""None of these: no label for someone who is still or for an unknown action, and honest scores."""

import shutil
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from numpy.testing import assert_allclose
from runs import numbers, on_ranks
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cosine
from skeletons import person
from torch.testing import assert_close

from datamodules import SkeletonDataModule
from datamodules.demo import perform
from lightning_app import Model, SkeletonClassifier
from lightning_app.compact import compact
from lightning_app.network.calibration import ClassMeans
from lightning_app.scores import accuracy_interval
from lightning_app.tasks.calibrating import calibrate, fit_temperature

# The joints that move, and how far along x, y and z.
ARM, LEG = [9, 10, 11, 23, 24], [17, 18, 19]
GESTURES = {
    "kick": (LEG, (0, 0, -0.5)),
    "push": (ARM, (0, 0, -0.5)),
    "raise": (ARM, (0, 0.8, 0)),
    "retreat": (list(range(12)), (0, 0, 0.6)),
}
TAUGHT = ["kick", "push", "raise"]
SMALL = ["-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--model.backbone_args.width=16"]
SMALL += ["--data.frames=16", "--model.lr=0.005", "--trainer.max_epochs=25"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def standing(frames, subject=0):
    noise = np.random.default_rng([frames, subject]).normal(0, 0.005, (frames, 25, 3))
    return (person(frames=2)[0] + noise).astype("f4")


def gesture(name, subject=20, frames=30):
    """(frames, 25, 3): some joints go out and back. The gesture `hold` keeps an arm up."""
    joints, way = GESTURES["raise" if name == "hold" else name]
    share = np.ones(frames) if name == "hold" else np.sin(np.linspace(0, np.pi, frames))
    size = np.random.default_rng(subject).uniform(0.85, 1.15)
    xyz = standing(frames, subject)
    xyz[:, joints] += (size * share[:, None, None] * way).astype("f4")
    return xyz


def write_folder(root, classes):
    """Subjects 1 to 6 are trained on, and 7 to 9 tested."""
    root.mkdir()
    table = ["path,label,subject,split"]
    for name in classes:
        for subject in range(1, 10):
            np.save(root / f"{name}{subject}.npy", gesture(name, subject, 24 + subject))
            table.append(f"{name}{subject}.npy,{name},{subject},{('train', 'test')[subject > 6]}")
    (root / "labels.csv").write_text("\n".join(table))
    return root


@pytest.fixture(scope="module")
def run(cli, tmp_path_factory):
    """A run on the `TAUGHT` gestures, which withholds the retreat."""
    folder = tmp_path_factory.mktemp("unknown")
    root = write_folder(folder / "data", GESTURES)
    flags = ["--data.withhold_every=4", "--seed_everything=3", "--run_dir", folder / "run"]
    outcome = cli("fit", *SMALL, "--data.root", root, *flags)
    assert outcome.status == 0 and "on 18 recordings" in outcome.err, outcome.err
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return Model.load(run / "last.ckpt")


def test_an_unknown_action_gets_no_label_and_keeps_its_best_guess(model):
    assert [model.predict(gesture(name)).label for name in TAUGHT] == TAUGHT

    answer = model.predict(gesture("retreat"))
    assert (answer.label, answer.probability, answer.state) == (None, 0, "unknown")
    assert "unknown action" in answer.reason
    assert answer.probabilities.sum() == pytest.approx(1)
    assert answer.guess == model.classes[answer.probabilities.argmax()]


def test_a_class_that_one_person_has_shown_is_not_held_to_the_threshold(cli, run):
    root = write_folder(Path("more"), GESTURES)
    table = (root / "labels.csv").read_text().splitlines()
    for subject in range(2, 7):
        table.remove(f"retreat{subject}.npy,retreat,{subject},train")
        (root / f"retreat{subject}.npy").unlink()
    (root / "labels.csv").write_text("\n".join(table))

    start = ["--model.weights", run / "last.ckpt"]
    result = cli("fit", *SMALL, "--data.root", root, *start, "--run_dir=added", "--json").json
    model = Model.load("added/last.ckpt")
    assert result["notices_unknown"]
    assert [model.classes[label] for label in model.calibration.unmeasured] == ["retreat"]
    assert model.predict(gesture("retreat")).label == "retreat"


def test_a_probe_with_few_labels_says_what_it_lacks_and_is_not_wiped_by_no_steps(cli, run):
    probe = ["fit", "-c", "skeleton-folder.yaml", "-c", "probe.yaml", "--data.labels_per_class=1"]
    probe += ["--data.root", run.parent / "data"]
    first = cli(*probe, "--trainer.max_epochs=1", "--run_dir=probe")
    assert "cannot notice unknown actions" in first.out

    again = cli(*probe, "--model.weights=probe/last.ckpt", "--trainer.max_epochs=0")
    again.refused("probe/last.ckpt", "Leave out --trainer.max_epochs 0")


def test_someone_who_is_still_gets_no_label_and_a_slow_action_does(model):
    frozen = np.repeat(gesture("raise")[15:16], 40, 0)
    glitch = standing(40)
    glitch[20, ARM] += 0.5
    for recording in (standing(40), frozen, glitch):
        answer = model.predict(recording)
        assert (answer.label, answer.state) == (None, "no action")
        assert "do not move" in answer.reason
    assert model.predict(gesture("raise", frames=240)).label == "raise"


def test_the_shipped_model_gives_frozen_depth_no_label():
    model, depth = Model.load("msr", {"frame_rate": 15}), perform(1, 1, 1)
    assert "do not move" in model.predict(depth[[len(depth) // 2] * 30]).reason
    assert model.predict(depth).state != "no action"


def test_a_held_pose_that_is_a_class_is_labelled_alone_and_beside_another(cli):
    root = write_folder(Path("data"), ["hold", "kick", "push"])
    assert cli("fit", *SMALL, "--data.root", root, "--run_dir=run", "--json").json["no_label"] == 0
    model = Model.load("run/last.ckpt")
    assert model.predict(gesture("hold")).label == "hold"
    assert model.predict(standing(30)).label is None

    both = np.stack([gesture("hold"), gesture("kick") + np.float32([1.5, 0, 0])])
    assert [answer.label for answer in model.predict(both).people] == ["hold", "kick"]

    # A model of an earlier release has no calibration, and gains one from a run of no steps.
    content = torch.load("run/last.ckpt")
    del content["motion_pde"]["provenance"]["calibration"]
    torch.save(content, "old.ckpt")
    assert Model.load("old.ckpt").predict(gesture("hold")).label is None
    flags = ["--model.weights=old.ckpt", "--trainer.max_epochs=0", "--run_dir=again"]
    assert cli("fit", *SMALL, "--data.root", root, *flags).status == 0
    again = Model.load("again/last.ckpt").predict(gesture("hold"))
    assert again.label == "hold"
    assert_allclose(again.probabilities, model.predict(gesture("hold")).probabilities, atol=1e-5)


def test_predict_prints_the_reason_and_the_best_guess_and_succeeds(cli, run, model):
    np.save("retreat.npy", gesture("retreat"))
    guess, command = (
        model.predict("retreat.npy").guess,
        ["predict", "--ckpt_path", run / "last.ckpt"],
    )
    line = cli(*command, "retreat.npy", "--json").json
    assert (line["label"], line["probability"], line["top"][0]["label"]) == (None, None, guess)
    assert f"{line['reason']}. Best guess: {guess} (" in cli(*command, "retreat.npy").out


def test_detect_and_a_stream_give_an_unknown_movement_no_label(cli, run, model):
    parts = [standing(30), gesture("retreat"), standing(40), gesture("push"), standing(40)]
    np.save("session.npy", np.concatenate(parts))
    outcome = cli("detect", "--ckpt_path", run / "last.ckpt", "session.npy", "--json")
    assert outcome.json["label"] == "push"
    assert "unknown action" in outcome.err and "Best guess" in outcome.err

    stream = model.stream()
    answers = [stream.push(frame) for frame in np.load("session.npy")]
    events = [event for answer in answers for event in answer.events]
    assert [event.kind for event in events] == ["start", "cancel", "start", "end"]
    assert "unknown action" in events[1].reason and events[3].action.label == "push"
    assert (answers[60].label, answers[60].state) == (None, "unknown")


def test_a_result_scores_every_known_recording_and_counts_those_with_no_label(cli, run, model):
    root = shutil.copytree(run.with_name("data"), "data")
    np.save("data/kick7.npy", standing(30))
    command = ["test", "--ckpt_path", run / "last.ckpt", "--data.root", root]
    result = cli(*command, "--run_dir=scored", "--json").json
    assert (result["recordings"], result["no_label"], result["no_label_share"]) == (9, 1, 1 / 9)
    assert (result["withheld_recordings"], result["withheld_no_label"]) == (3, 3)

    table = numbers(Path("scored/probabilities.csv"))
    probabilities = np.array([[row[name] for name in model.classes] for row in table])
    predicted = [model.predict(row["path"]).probabilities for row in table]
    assert_allclose(probabilities, predicted, atol=1e-5)

    tops = probabilities.max(1)
    gaps = tops - [row["label"] == row["predicted"] for row in table]
    error = np.abs(np.bincount((tops * 15).astype(int), gaps)).sum() / 9
    assert result["calibration_error"] == pytest.approx(error, abs=1e-5)

    text = cli(*command).out
    low, high = result["accuracy_interval"]
    assert low < result["accuracy"] <= high and f"{low:.1%} to {high:.1%}" in text
    assert "no label to 1 of them, and to 3 of the 3" in text and "mean of all tokens" not in text


def test_calibration_keeps_the_order_of_the_classes_and_raises_a_timid_probability(model):
    recording = gesture("push")
    raw = model.network(torch.from_numpy(model.clips(recording)))[0].softmax(0).numpy()
    calibrated = model.predict(recording).probabilities
    assert calibrated.argsort().tolist() == raw.argsort().tolist()
    assert raw.max() < calibrated.max() < 1


def test_the_calibration_owes_nothing_to_the_test_split_or_the_number_of_devices(cli, run):
    root = shutil.copytree(run.with_name("data"), Path("data").absolute())
    flags = ["fit", *SMALL, "--data.root", root, "--trainer.max_epochs=0"]
    flags += ["--model.weights", run / "last.ckpt"]
    assert cli(*flags, "--run_dir=one").status == 0
    for subject in (7, 8, 9):
        np.save(root / f"push{subject}.npy", gesture("kick", subject + 30))
    on_ranks(2, *flags, "--run_dir", Path("two").absolute())

    one, two = (Model.load(f"{name}/last.ckpt").calibration for name in ("one", "two"))
    assert_close(vars(one.means), vars(two.means))
    assert (one.temperature, one.threshold) == pytest.approx((two.temperature, two.threshold))


def test_without_subjects_the_threshold_allows_more_for_a_new_person(cli, run):
    root = write_folder(Path("data"), TAUGHT)
    flags = ["fit", *SMALL, "--data.root", root, "--trainer.max_epochs=0"]
    flags += ["--model.weights", run / "last.ckpt"]
    assert cli(*flags, "--run_dir=named").status == 0
    rows = [row.split(",") for row in (root / "labels.csv").read_text().splitlines()]
    (root / "labels.csv").write_text("\n".join(",".join(row[:2] + row[3:]) for row in rows))
    assert cli(*flags, "--run_dir=unnamed").status == 0

    named, unnamed = (Model.load(f"{name}/last.ckpt") for name in ("named", "unnamed"))
    assert unnamed.calibration.threshold < 0.96 * named.calibration.threshold
    assert [unnamed.predict(gesture(name)).label for name in ("push", "retreat")] == ["push", None]


def test_a_compact_copy_keeps_the_calibration(run, model):
    compact(run / "last.ckpt", Path("small.ckpt"))
    small = Model.load("small.ckpt")
    assert [small.predict(gesture(name)).label for name in ("push", "retreat")] == ["push", None]
    assert small.calibration.temperature == model.calibration.temperature != 1


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_a_stock_trainers_best_and_last_checkpoints_each_get_their_own_calibration(run):
    data = SkeletonDataModule(root=run.with_name("data"), frames=16)
    task = SkeletonClassifier()
    saver = ModelCheckpoint("saved", monitor="epoch", mode="min")
    savers = [saver, ModelCheckpoint("latest")]
    trainer = L.Trainer(max_epochs=4, callbacks=[*savers], logger=False, accelerator="cpu")
    trainer.fit(task, data)
    assert task.network.training
    assert "test/no_label_share" in trainer.test(task, data, verbose=False)[0]

    best, last = (Model.load(each.best_model_path) for each in savers)
    assert last.calibration.threshold == task.provenance.calibration["threshold"]
    expected = calibrate(best.network, data.select(), trainer)
    assert best.calibration.threshold == pytest.approx(expected.threshold)
    assert best.calibration.threshold != last.calibration.threshold


def test_withholding_must_leave_classes_on_both_sides(cli, run):
    flags = ["--data.root", run.with_name("data"), "--data.withhold_every=9", "--seed_everything=5"]
    cli("fit", *SMALL, *flags).refused("--data.withhold_every 9 would withhold 0 of 4")


def test_the_likeness_is_the_cosine_after_whitening_by_the_scatter_within_classes():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3
    features = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 5)) + rng.normal(size=(3, 5))[labels]
    means = np.array([features[labels == label].mean(0) for label in range(3)])
    scatter = np.cov((features - means[labels]).T)
    whiten = fractional_matrix_power(scatter + np.eye(5) * scatter.trace() / 5, -0.5)
    rows, whitened = ((each - means.mean(0)) @ whiten for each in (features, means))
    expected = [1 - cosine(row, whitened[label]) for row, label in zip(rows, labels, strict=True)]

    features, labels = torch.from_numpy(features), torch.from_numpy(labels)
    fitted = ClassMeans.fit(features, labels, classes=4)
    assert_allclose(fitted.likeness(features, labels), expected, atol=1e-9)
    assert fitted.likeness(features[:1], torch.tensor([3])) == 0  # a class with no recordings


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_the_temperature_at_which_labels_were_drawn_is_found_again(temperature):
    logits = 2 * torch.randn(20_000, 5)
    labels = (logits / temperature).softmax(1).multinomial(1)[:, 0]
    assert fit_temperature(logits.softmax(1), labels) == pytest.approx(temperature, rel=0.05)


def test_a_few_right_answers_do_not_vouch_for_certainty():
    probabilities = torch.tensor([[0.8, 0.2]] * 8)
    temperature = fit_temperature(probabilities, torch.zeros(8, dtype=torch.long))
    assert 1 / (1 + 0.25 ** (1 / temperature)) == pytest.approx(9 / 10, abs=1e-4)


def test_the_interval_is_wilsons_unless_the_subjects_differ_more():
    is_right = np.arange(100) < 80
    assert accuracy_interval(is_right, [""] * 100) == pytest.approx([0.7112, 0.8666], abs=1e-4)
    alike = [str(index % 5) for index in range(100)]
    assert accuracy_interval(is_right, alike) == pytest.approx([0.7112, 0.8666], abs=1e-4)

    # Five subjects score 1, 1, 1, 1 and 0. The standard error is 0.2, and t is 2.776.
    unlike = [str(index // 20) for index in range(100)]
    assert accuracy_interval(is_right, unlike) == pytest.approx([0.8 - 0.5553, 1], abs=1e-4)
