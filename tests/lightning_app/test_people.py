"""Who did what: a label for each person, or one for a group that sees how its people relate."""

import json
from copy import deepcopy
from pathlib import Path

import lightning as L
import numpy as np
import onnxruntime
import pytest
import torch
from lightning.pytorch.callbacks import WeightAveraging
from numpy.testing import assert_allclose
from runs import rows
from skeletons import person
from torch.testing import assert_close

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.demo import perform
from lightning_app import InputError, Model, SkeletonClassifier
from skeleton_idem.baselines import TemporalConvNet

LIMBS = {"right arm": 1, "left arm": 2}
DISTANCES = {"near": 0.8, "far": 2.0}
FOLDER = ["-c", "skeleton-folder.yaml", "--model.backbone_args.width=16", "--data.frames=16"]
QUICKLY = ["--trainer.max_epochs=80", "--model.lr=0.005"]
QUIET = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gesture(limb, subject=9, x=0.0):
    """(30, 25, 3): a limb swings out and back."""
    swing = person(LIMBS[limb], subject, 15, x)
    return np.concatenate([swing, swing[::-1]])


def standing(frames, x=0.0):
    noise = np.random.default_rng(frames).normal(0, 0.003, (frames, 25, 3))
    return (person(frames=2, x=x)[0] + noise).astype("f4")


def session(*parts, x=0.0):
    """Gestures by their limbs, with pauses by their frames. A negative pause is an absence."""
    poses = []
    for part in parts:
        if part in LIMBS:
            poses.append(gesture(part, x=x))
        else:
            poses.append(standing(part, x) if part > 0 else np.full((-part, 25, 3), np.nan, "f4"))
    return np.concatenate(poses)


def pair(distance, subject=9):
    """Two people who do the same, so that only the distance between them tells the class."""
    other = gesture("right arm", subject + 20, DISTANCES[distance])
    return np.stack([gesture("right arm", subject), other])


def write_folder(root, classes, recording):
    for subject in range(1, 7):
        for name in classes:
            folder = root / ("train" if subject < 6 else "test") / name
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{subject}.npy", recording(name, subject))
    return root


def trained_on(cli, root, *flags):
    run = root.with_name("run")
    outcome = cli("fit", *FOLDER, "--data.root", root, "--run_dir", run, *flags)
    assert outcome.status == 0, outcome.err
    assert ("everyone in view" in outcome.err) == Model.load(run / "last.ckpt").labels_groups
    return run / "last.ckpt"


@pytest.fixture(scope="module")
def of_singles(cli, tmp_path_factory):
    root = write_folder(tmp_path_factory.mktemp("singles") / "data", LIMBS, gesture)
    return trained_on(cli, root, "-c", "finetune.yaml", "--trainer.max_epochs=30")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("pairs") / "data", DISTANCES, pair)


@pytest.fixture(scope="module")
def of_groups(cli, pairs):
    return trained_on(cli, pairs, "-c", "finetune.yaml", *QUICKLY)


def spans(actions):
    return [(action.label, action.start, action.end) for action in actions]


def test_each_person_is_labelled_as_if_alone_and_a_bystander_is_not(of_singles):
    model = Model.load(of_singles)
    swaying = standing(30, -1) + np.float32(0.02 * np.sin(np.arange(30) / 2))[:, None, None]
    people = [swaying, gesture("left arm"), gesture("right arm", x=1)]
    prediction = model.predict(np.stack(people))

    idle, *acting = prediction.people
    assert (idle.person, idle.label, idle.state) == (1, None, "no action")
    assert "do not move" in idle.reason
    assert [(each.person, each.label) for each in acting] == [(2, "left arm"), (3, "right arm")]
    assert prediction.probability == max(each.probability for each in acting)
    for answer, joints in zip(acting, people[1:], strict=True):
        alone = model.predict(joints)
        assert alone.person is None and alone.people == (alone,)
        assert_allclose(answer.probabilities, alone.probabilities, atol=1e-5)


def test_someone_who_is_lost_and_found_again_or_given_twice_is_one_person(of_singles):
    model, joints = Model.load(of_singles), gesture("left arm")
    tracks = np.stack([joints, joints, gesture("right arm", x=1)])
    assert model.predict(tracks[:2]).person is None

    tracks[0, 12:] = tracks[1, :14] = np.nan
    assert model.predict(tracks[:2]).person is None
    answers = [(each.person, each.label) for each in model.predict(tracks).people]
    assert answers == [(1, "left arm"), (3, "right arm")]


def test_one_who_cannot_be_labelled_leaves_the_others_their_labels(of_singles):
    model, people = Model.load(of_singles), np.stack([gesture("left arm", x=x) for x in (0, 1)])
    people[1, ..., 1] *= -1
    upright, head_down = model.predict(people).people
    assert upright.label == "left arm" and head_down.label is None
    assert "head down" in head_down.reason

    people[0, ..., 1] *= -1
    with pytest.raises(InputError, match="head down"):
        model.predict(people)


def test_predict_prints_a_line_for_each_person(cli, of_singles):
    np.save("two.npy", [gesture("left arm"), standing(30, 1)])
    np.save("one.npy", gesture("left arm"))
    command = ["predict", "--ckpt_path", of_singles, "two.npy", "one.npy"]
    outcome = cli(*command, "--json")

    acting, idle, alone = map(json.loads, outcome.out.splitlines())
    assert outcome.status == 0 and (acting["person"], acting["label"]) == (1, "left arm")
    assert (idle["person"], idle["label"]) == (2, None) and "do not move" in idle["reason"]
    assert alone.keys() == {"path", "label", "probability"}
    assert "two.npy, person 1: left arm" in cli(*command).out


EARLY = session(25, "left arm", 60, "right arm", 35)
LATE = session(-90, 25, "right arm", 35, x=1.5)


def test_detect_finds_each_persons_actions_as_if_they_were_alone(cli, of_singles):
    model = Model.load(of_singles)
    found = model.detect(np.stack([EARLY, LATE]))
    assert len(found) == 3
    for number, joints in enumerate((EARLY, LATE), 1):
        alone = model.detect(joints)
        assert spans(each for each in found if each.person == number) == spans(alone)
        assert {action.person for action in alone} == {None}

    np.save("two.npy", [EARLY, LATE])
    flags = ["--ckpt_path", of_singles, "two.npy", "--out=a.csv", "--json"]
    for _ in range(2):  # the second time it writes over its own table
        lines = [json.loads(line) for line in cli("detect", *flags).out.splitlines()]
        assert [line["person"] for line in lines] == [action.person for action in found]
    assert [row["person"] for row in rows(Path("a.csv"))] == [str(a.person) for a in found]


def test_a_stream_numbers_people_once_two_are_there_in_whatever_order_they_come(of_singles):
    model, rng = Model.load(of_singles), np.random.default_rng(0)
    stream, frames = model.stream(), np.stack([EARLY, LATE], 1)
    answers = [stream.push(frame) for frame in frames[:100]]
    answers += [stream.push(rng.permutation(frame)) for frame in frames[100:]]

    assert (answers[45].person, answers[45].guess) == (None, "left arm")
    assert [each.person for each in answers[140].people if each.guess] == [1, 2]
    ends = [event.action for each in answers for event in each.events if event.kind == "end"]
    assert spans(ends) == spans(model.detect(frames.swapaxes(0, 1)))
    assert [action.person for action in ends] == [None, 1, 2]

    gone = [stream.push(None) for _ in range(100)]
    assert (gone[-1].state, gone[-1].person) == ("nobody", None)


def side_by_side(*people):
    """Cut-out depth maps (frames, 240, 320) of two people, each moved to a side of their own."""
    return [np.roll(depth, shift, 2) for depth, shift in zip(people, (-110, 20), strict=True)]


def test_each_person_in_cut_out_depth_is_labelled_and_followed_as_if_alone():
    model = Model.load("msr", {"frame_rate": 15})
    moves = [perform(action, 1, 1)[:20:2] for action in (1, 5)]
    left, right = side_by_side(*(np.concatenate([move, move[::-1]]) for move in moves))
    for answer, alone in zip(model.predict(left + right).people, (left, right), strict=True):
        assert_allclose(answer.probabilities, model.predict(alone).probabilities, atol=1e-5)

    acting, idle = model.predict(left + right[:1]).people
    assert (acting.person, idle.person, idle.label) == (1, 2, None)
    [action] = model.detect(left[:1] + right)
    assert action.person == 2 and spans([action]) == spans(model.detect(right))


@pytest.mark.parametrize("people", [1, 2])
def test_depth_shows_groups_if_two_people_stand_in_it(tmp_path, people):
    for action, name in enumerate(("a", "b"), 1):
        (tmp_path / "data/train" / name).mkdir(parents=True)
        bodies = side_by_side(*(perform(action, subject, 1)[:3] for subject in (1, 2)))
        np.save(tmp_path / "data/train" / name / "1.npy", sum(bodies[:people]))
    assert PointCloudDataModule(root=tmp_path / "data").select().shows_groups == (people == 2)


def test_a_model_of_groups_sees_how_its_people_relate_in_either_order(of_groups):
    model = Model.load(of_groups)
    for distance in DISTANCES:
        prediction = model.predict(pair(distance))
        assert (prediction.label, prediction.person, prediction.others) == (distance, None, ())
        assert prediction.probability > 0.7
        swapped = model.predict(pair(distance)[::-1])
        assert_allclose(swapped.probabilities, prediction.probabilities, atol=1e-5)

    waiting = np.stack([standing(25, x) for x in (0, DISTANCES["far"])])
    [action] = model.detect(np.concatenate([waiting, pair("far"), waiting], 1))
    assert (action.label, action.person) == ("far", None)


@pytest.mark.slow
def test_an_exported_model_of_groups_takes_two_bodies(cli, of_groups):
    assert cli("export", "--ckpt_path", of_groups, "--out=g.onnx", "--json").json["clips"][2] == 50
    model, session = Model.load(of_groups), onnxruntime.InferenceSession("g.onnx")
    for people in (pair("near"), gesture("left arm")[None]):
        bodies = model.preprocessor.middle_input(model.preprocessor.read(people))["clips"]
        clip = torch.cat([bodies[0], bodies[-1]], 1)
        [logits] = session.run(["logits"], {"clips": clip[None].numpy()})
        temperature = float(session.get_modelmeta().custom_metadata_map["temperature"])
        probabilities = torch.from_numpy(logits[0] / temperature).softmax(0)
        assert_allclose(probabilities, model.predict(people).probabilities, atol=1e-4)


def test_a_script_learns_from_groups_and_its_checkpoint_opens_whole(pairs):
    data = SkeletonDataModule(root=str(pairs), frames=16)
    task = SkeletonClassifier()
    trainer = L.Trainer(max_steps=3, **QUIET)
    trainer.fit(task, data)
    trainer.save_checkpoint("groups.ckpt")

    clips = torch.randn(3, 16, 50, 3)
    assert (
        SkeletonClassifier.load_from_checkpoint("groups.ckpt")
        .eval()(clips)
        .equal(task.eval()(clips))
    )
    assert Model.load("groups.ckpt").labels_groups


def test_the_weights_of_groups_can_be_averaged(pairs):
    steps = []

    class Recorder(L.Callback):
        def on_train_batch_end(self, trainer, task, *_):
            steps.append(deepcopy(task.network.state_dict()))

    task = SkeletonClassifier(lr=0.01)
    trainer = L.Trainer(max_steps=4, callbacks=[WeightAveraging(), Recorder()], **QUIET)
    trainer.fit(task, SkeletonDataModule(root=str(pairs), frames=16))
    trainer.save_checkpoint("groups.ckpt")

    means = {name: torch.stack([step[name] for step in steps]).mean(0) for name in steps[0]}
    [partner] = [mean for name, mean in means.items() if name.endswith("partner")]
    assert partner.any()
    assert_close(task.network.state_dict(), means)
    assert_close(Model.load("groups.ckpt").network.state_dict(), means)


def test_a_subclass_that_brings_its_own_callbacks_learns_from_groups(pairs):
    class Own(SkeletonClassifier):
        def configure_callbacks(self):
            return []

    data = SkeletonDataModule(root=str(pairs), frames=16)
    task = Own(data.num_classes, clip_shape=data.clip_shape, backbone=TemporalConvNet)
    L.Trainer(max_steps=1, **QUIET).fit(task, data)
    assert task.network.relates_people


@pytest.mark.parametrize(("stage", "relates"), [("probe.yaml", True), ("pretrain.yaml", False)])
def test_the_weights_of_groups_start_other_stages(cli, pairs, of_groups, stage, relates):
    flags = ["--data.root", pairs, "--model.weights", of_groups, "--trainer.max_epochs=1"]
    assert cli("fit", *FOLDER, "-c", stage, *flags, "--run_dir=run").status == 0
    assert Model.load("run/last.ckpt").network.relates_people == relates


def test_finetuning_on_single_people_gives_a_model_of_single_people(cli, tmp_path, of_groups):
    root = write_folder(tmp_path / "data", LIMBS, gesture)
    np.save(root / "train/left arm/passer-by.npy", [gesture("left arm", 7), standing(30, 2)])
    flags = ["-c", "finetune.yaml", "--model.weights", of_groups, "--trainer.max_epochs=1"]
    model = Model.load(trained_on(cli, root, *flags))
    assert not model.labels_groups and not model.network.relates_people


def test_a_detector_of_groups_labels_the_group_and_sees_both_bodies(cli, tmp_path):
    root, table = tmp_path / "data", ["path,label,subject,split,start,end"]
    root.mkdir()
    for subject, distance in enumerate([*DISTANCES] * 3, 1):
        waiting = np.stack([standing(20 + subject, x) for x in (0, DISTANCES[distance])])
        people = np.concatenate([waiting, pair(distance, subject), waiting], 1)
        np.save(root / f"{subject}.npy", people)
        split = "train" if subject < 5 else "test"
        table.append(f"{subject}.npy,{distance},{subject},{split},{20 + subject},{50 + subject}")
    (root / "labels.csv").write_text("\n".join(table))

    model = Model.load(trained_on(cli, root, "-c", "detect.yaml", *QUICKLY))
    [action] = model.detect(people)
    assert action.person is None and abs(action.start - 26) < 8

    people[1, ..., 0] += 1
    [farther] = model.detect(people)
    assert abs(farther.probability - action.probability) > 1e-3
