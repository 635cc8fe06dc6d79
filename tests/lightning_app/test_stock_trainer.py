"""The tasks and DataModules under a Lightning user's own Trainer."""

import inspect
import json
import runpy
import shutil
from functools import partial
from pathlib import Path

import guides
import lightning as L
import pytest
import torch
from lightning.pytorch.callbacks import (
    EarlyStopping,
    LearningRateMonitor,
    ModelCheckpoint,
    WeightAveraging,
)
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from own import write_own
from runs import ended, rows, started, started_ranks, weights
from skeletons import write_set
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from datamodules import PointCloudDataModule, SkeletonDataModule
from lightning_app import (
    IdempotentPretraining,
    InputError,
    Model,
    PDEPretraining,
    PointClassifier,
    PointProbe,
    SkeletonClassifier,
    SkeletonProbe,
)
from lightning_app.callbacks import LastCheckpoint, MetricsFile

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]

POINTS = {"centres": [8, 4], "radii": [0.3, 0.6], "neighbours": [8, 4], "widths": [[8], [8, 16]]}
JOINTS = {"width": 8, "depth": 1, "heads": 2}
QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
Trainer = partial(L.Trainer, max_epochs=2, logger=False, enable_checkpointing=False, **QUIET)
# Every stage of both modalities, and plain loaders whose 7 clips no number of ranks divides.
STAGES = """
import json, os, sys, warnings
import lightning as L, torch
from torch.utils.data import DataLoader, TensorDataset
from datamodules import *
from lightning_app import *
warnings.simplefilter("ignore")
root, points, joints = sys.argv[1], *map(json.loads, sys.argv[2:])
def trainer():
    L.seed_everything(0)
    return L.Trainer(
        accelerator="cpu", devices=int(os.environ["WORLD_SIZE"]), precision="64-true", max_epochs=2,
        logger=False, enable_checkpointing=False, enable_progress_bar=False,
        enable_model_summary=False,
    )
scores = []
for data, encoder, kinds in (
    (PointCloudDataModule("msr", root=root, frames=4, points=64, batch_size=5), points,
     (PDEPretraining, PointProbe, PointClassifier)),
    (SkeletonDataModule("utd", root="skeletons", frames=8, batch_size=5), joints,
     (IdempotentPretraining, SkeletonProbe, SkeletonClassifier)),
):
    weights = None
    for kind in kinds:
        fitting, task = trainer(), kind(encoder=encoder, weights=weights, optimiser="sgd")
        fitting.fit(task, data)
        fitting.save_checkpoint(weights := f"{kind.__name__}.ckpt")
        scores += fitting.test(task, data, verbose=False)
        scores[-1]["first"] = float(task.scores.probabilities[0, 0])
scoring = trainer()
clips = torch.randn(7, 8, 20, 3)
labels = torch.tensor([1, 0, 0, 0, 0, 0, 0]) + task.float().eval()(clips).argmax(1)
scores += scoring.test(task, DataLoader(TensorDataset(clips, labels), 2), verbose=False)
print(json.dumps(scores))
sys.exit()
"""
FORKING = """
import json, sys, lightning as L
from datamodules import PointCloudDataModule
from lightning_app import PointClassifier
task = PointClassifier(20, encoder=json.loads(sys.argv[2]) | {"kernels": "plain"})
data = PointCloudDataModule("msr", root=sys.argv[1], frames=4, points=64)
trainer = L.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=1, logger=False)
trainer.fit(task, data)
trainer.save_checkpoint("forked.ckpt")
sys.exit()
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def points(msr_root):
    return partial(PointCloudDataModule, "msr", root=msr_root, frames=4, points=64, batch_size=4)


@pytest.fixture
def skeletons():
    write_set(Path("skeletons"), "a{}_s{}_t1_skeleton.mat")
    return partial(SkeletonDataModule, "utd", root="skeletons", frames=8, batch_size=4)


def shortened(page, name):
    """A script from the manual, with two epochs."""
    guides.write_files(page, Path())
    Path(name).write_text(Path(name).read_text().replace("max_epochs=30", "max_epochs=2"))
    return name


def test_the_manuals_script_and_what_opens_its_checkpoint(cli, msr_root):
    shutil.copytree(msr_root, "data/msr-action3d")
    names = runpy.run_path(shortened("python.md", "train.py"))
    trainer, data = names["trainer"], names["data"]
    assert names["logits"].shape == (1, 20)
    path = trainer.checkpoint_callback.best_model_path
    predicted = trainer.predict(names["model"], data)
    for answer in predicted:
        given = Model.load(path).predict(answer["paths"][0]).probabilities
        assert_close(answer["probabilities"][0], torch.from_numpy(given), atol=1e-5, rtol=0)
    right = sum(int(each["probabilities"].argmax() == each["labels"]) for each in predicted)
    [score] = trainer.test(names["model"], data, verbose=False)
    assert score["test/accuracy"] == pytest.approx(right / 6)
    assert cli("test", "--ckpt_path", path, "--json").json["correct"] == right
    assert PointCloudDataModule.load_from_checkpoint(path).clip_shape == (8, 512)


def test_the_manuals_stages_for_skeletons():
    write_set(Path("data/utd-mhad"), "a{}_s{}_t1_skeleton.mat")
    names = runpy.run_path(shortened("python.md", "stages.py"))
    encoders = (names[name].network.encoder.state_dict() for name in ("pretraining", "probe"))
    assert_close(*encoders, rtol=0, atol=0)
    assert names["trainer"].callback_metrics["test/accuracy"] > 0


@pytest.mark.slow
def test_every_stage_scores_the_same_on_one_two_and_three_processes(msr_root, skeletons):
    scores = []
    for count in (1, 2, 3):
        shapes = map(json.dumps, (POINTS, JOINTS))
        with started_ranks(count, msr_root, *shapes, before=STAGES) as ranks:
            outcomes = [*map(ended, ranks)]
        assert not any(status for status, _, _ in outcomes), outcomes
        scores.append(json.loads(outcomes[0][1]))
    assert scores[0][-1]["test/accuracy"] == pytest.approx(6 / 7)
    for one, two, three in zip(*scores, strict=True):
        assert two == pytest.approx(one, abs=1e-6) and three == pytest.approx(one, abs=1e-6)


def test_lightnings_callbacks_and_loggers_get_the_metrics(points):
    best = ModelCheckpoint(monitor="val/accuracy", mode="max")
    callbacks = [best, LearningRateMonitor(), EarlyStopping("train/loss", min_delta=9, patience=2)]
    options = {"logger": CSVLogger("logs"), "callbacks": callbacks, "log_every_n_steps": 1}
    trainer = L.Trainer(max_epochs=9, **options, **QUIET)
    trainer.fit(PointClassifier(encoder=POINTS), points(val_subjects=[3]))
    logged = rows(Path(trainer.log_dir, "metrics.csv"))
    assert trainer.current_epoch == 3 and Path(best.best_model_path).exists()
    for name in ("train/loss", "train/loss_step", "val/accuracy", "lr-AdamW"):
        assert sum(bool(row[name]) for row in logged) == 3
    assert "val_subjects" in Path(trainer.log_dir, "hparams.yaml").read_text()


def test_a_loss_that_is_not_finite_is_logged_as_such(points):
    trainer = Trainer(max_epochs=1)
    trainer.fit(PointClassifier(encoder=POINTS, lr=1e30), points(batch_size=1))
    assert trainer.callback_metrics["train/loss"].isnan()
    with pytest.raises(InputError, match="not finite"):
        trainer.test(trainer.lightning_module, points())


def test_a_plain_loader_trains_scores_and_predicts():
    labels = torch.arange(12) % 2
    clips = torch.randn(12, 8, 5, 3) + 2 * labels[:, None, None, None]
    loader = DataLoader(TensorDataset(clips, labels), 4)
    task, trainer = (
        SkeletonClassifier(2, clip_shape=(8, 5), encoder=JOINTS, lr=0.02),
        Trainer(max_epochs=8),
    )
    trainer.fit(task, loader, loader)
    assert trainer.callback_metrics["val/accuracy"] == 1
    assert_close(torch.cat(trainer.predict(task, DataLoader(clips, 5))), task.eval()(clips))
    trainer.save_checkpoint("plain.ckpt")
    assert_close(SkeletonClassifier.load_from_checkpoint("plain.ckpt").eval()(clips), task(clips))
    with pytest.raises(InputError, match="plain loaders"):
        Model.load("plain.ckpt")

    pretraining = PDEPretraining(encoder=POINTS, solver_heads=2)
    Trainer().fit(pretraining, DataLoader(torch.rand(4, 3, 32, 3), 2))
    assert pretraining.eval()(torch.rand(1, 3, 32, 3)).shape == (1, 16)
    with pytest.raises(InputError, match="needs a DataModule"):
        Trainer().test(pretraining, DataLoader(TensorDataset(clips, labels)))


def test_loaders_that_are_passed_by_hand_score_as_their_datamodule_does(points):
    data, tasks = points(), []
    for arguments in ({"datamodule": data}, {"train_dataloaders": points().train_dataloader()}):
        L.seed_everything(0)
        tasks.append(PointClassifier(20, encoder=POINTS))
        Trainer().fit(tasks[-1], **arguments)
    assert_close(*(task.state_dict() for task in tasks), rtol=0, atol=0)
    assert Trainer().test(tasks[0], data.test_dataloader()) == Trainer().test(tasks[0], data)


def test_the_optional_callbacks_continue_a_script_bit_for_bit(skeletons):
    class Interruption(L.Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step == 4:
                raise RuntimeError("interrupted")

    def fit(name, *others, **options):
        L.seed_everything(0)
        task = IdempotentPretraining(encoder=JOINTS)
        callbacks = [*others, MetricsFile(f"{name}.csv"), LastCheckpoint(f"{name}.ckpt", 0)]
        L.Trainer(max_epochs=3, logger=False, callbacks=callbacks, **QUIET).fit(
            task, skeletons(), **options
        )
        return task.state_dict(), [row["train/loss"] for row in rows(Path(f"{name}.csv"))]

    with pytest.raises(RuntimeError, match="interrupted"):
        fit("cut", Interruption())
    (continued, losses), (whole, expected) = fit("cut", ckpt_path="cut.ckpt"), fit("whole")
    assert_close(continued, whole, rtol=0, atol=0)
    assert losses == expected
    task = IdempotentPretraining.load_from_checkpoint("cut.ckpt")
    Trainer(callbacks=[MetricsFile("cut.csv")]).test(task, skeletons())
    assert [bool(row["test/accuracy"]) for row in rows(Path("cut.csv"))] == [False, False, True]


def test_the_shipped_model_opens_as_a_task_and_as_starting_weights():
    clips, shipped = torch.rand(2, 16, 64, 3), Model.load("msr").network
    assert_close(PointClassifier.load_from_checkpoint("msr").eval()(clips), shipped(clips))
    started_from = PointClassifier(3, weights="msr").network
    assert_close(started_from.encoder.state_dict(), shipped.encoder.state_dict())
    assert started_from.neck and not PointClassifier(3, weights="msr", temporal_head=0).network.neck


def test_a_class_may_stand_for_its_path(skeletons):
    class Joints(nn.Linear):
        def __init__(self, width):
            super().__init__(3, width)

    task = SkeletonClassifier(backbone=Joints, backbone_args={"width": 6}, readout="time")
    (trainer := Trainer()).fit(task, skeletons())
    trainer.save_checkpoint("own.ckpt")
    again = SkeletonClassifier.load_from_checkpoint("own.ckpt", backbone=Joints)
    assert again.network.heads["time"].linear.weight.shape == (27, 8 * 6)


def test_the_tuner_and_weight_averaging_find_the_network_ready(skeletons):
    task, trainer = SkeletonProbe(encoder=JOINTS), Trainer()
    Tuner(trainer).lr_find(task, datamodule=skeletons(), num_training=3, update_attr=False)
    trainer.fit(task, skeletons())
    assert task.network.encoder.mean_pose.any() and task.network.heads["mean"].centre.any()

    task = SkeletonClassifier(encoder=JOINTS)
    (trainer := Trainer(callbacks=[WeightAveraging()])).fit(task, skeletons())
    assert task.network.heads["mean"].linear.weight.any()


def test_weights_can_be_averaged_in_a_network_that_looks_at_both_images():
    write_own(Path("own"), "depth")
    task = PointClassifier(encoder=POINTS)
    data = PointCloudDataModule(root="own", frames=4, points=64)
    Trainer(callbacks=[WeightAveraging()]).fit(task, data)
    assert task.network.keeps_side is not None and task.network.heads["max"].linear.weight.any()


def test_a_subclass_and_an_override_keep_the_other_arguments(points):
    class Scaled(PointClassifier):
        def __init__(self, gain=1.0, **arguments):
            super().__init__(**arguments)
            self.save_hyperparameters()

    (trainer := Trainer()).fit(Scaled(3.0, encoder=POINTS, pde_weight=1, solver_heads=2), points())
    trainer.save_checkpoint("own.ckpt")
    task = Scaled.load_from_checkpoint("own.ckpt", encoder={"kernels": "plain"}, pde_weight=0)
    assert task.hparams.gain == 3 and task.hparams.encoder["radii"] == POINTS["radii"]
    with pytest.raises(InputError, match="radii"):
        other = PointClassifier(encoder=POINTS | {"radii": [1, 2]}, pde_weight=1, solver_heads=2)
        Trainer().test(other, points(), ckpt_path="own.ckpt")


def test_starting_weights_bring_their_head_unless_the_classes_differ(points, trained):
    last = trained / "last.ckpt"
    task, stored = PointClassifier(20, weights=last), PointClassifier.load_from_checkpoint(last)
    assert_close(task.network.state_dict(), stored.network.state_dict())
    renamed = points().hparams["dataset"] | {"classes": [*"abcdefghijklmnopqrst"]}
    Trainer(max_epochs=0).fit(
        task, PointCloudDataModule(renamed, root=points().root, frames=4, points=64)
    )
    assert not task.network.heads["max"].linear.weight.any()


@pytest.mark.slow
def test_a_task_that_was_trained_in_forked_processes_knows_its_data(msr_root):
    with started(msr_root, json.dumps(POINTS), before=FORKING) as process:
        assert ended(process)[0] == 0
    assert Model.load("forked.ckpt").checkpoint.provenance.seen[0]["subjects"] == ["1", "2", "3"]


def classifier(**arguments):
    return PointClassifier(20, encoder=POINTS, **arguments)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"callbacks": [EarlyStopping("as_published/accuracy")]}, "may not monitor"),
        ({"precision": "bf16-true"}, "32 bits"),
        ({"overfit_batches": 1}, "overfit_batches"),
        ({"max_epochs": -1}, "schedule needs"),
    ],
)
def test_a_trainer_that_would_give_a_wrong_result_is_refused(points, options, words):
    with pytest.raises(InputError, match=words):
        Trainer(**options).fit(classifier(), points(as_published=True))


def test_data_that_does_not_fit_the_task_is_refused(points, skeletons):
    with pytest.raises(InputError, match="val_subjects"):
        Trainer().validate(classifier(), points())
    with pytest.raises(InputError, match="cannot be used by"):
        Trainer().fit(classifier(), skeletons())
    with pytest.raises(InputError, match="the data has 20"):
        Trainer().fit(PointClassifier(5), points())


def test_a_plain_loader_that_lacks_something_is_refused():
    unlabelled = DataLoader(torch.rand(2, 4, 64, 3))
    with pytest.raises(InputError, match="needs a label"):
        Trainer().fit(classifier(), unlabelled)
    with pytest.raises(InputError, match="needs a label"):
        Trainer().test(classifier(), unlabelled)
    with pytest.raises(InputError, match="a batch is"):
        Trainer().fit(classifier(), DataLoader(torch.rand(2, 3)))
    with pytest.raises(InputError, match="needs clip_shape"):
        Trainer().fit(SkeletonProbe(2), unlabelled)


def test_a_scoring_of_several_loaders_or_of_references_alone_is_refused(points):
    with pytest.raises(InputError, match="one loader"):
        Trainer().test(classifier(), [points().test_dataloader()] * 2)
    with pytest.raises(InputError, match="only references"):
        Trainer(limit_test_batches=1).test(PDEPretraining(encoder=POINTS, solver_heads=2), points())


def test_a_checkpoint_is_refused_by_another_task_and_on_other_classes(points, trained):
    with pytest.raises(InputError, match="PointClassifier's"):
        PointProbe.load_from_checkpoint(trained / "last.ckpt")

    renamed = points().hparams["dataset"] | {"classes": [*"abcdefghijklmnopqrst"]}
    others = PointCloudDataModule(renamed, root=points().root, frames=4, points=64)
    with pytest.raises(InputError, match="classes"):
        Trainer().test(PointClassifier.load_from_checkpoint(trained / "last.ckpt"), others)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"mask_ratio": 0.5}, "mask_ratio has no effect, because pde_weight is 0"),
        ({"optimiser": "adam"}, "adamw or sgd"),
        (
            {"encoder": {"radius": 1}},
            "no setting called encoder.radius. Did you mean encoder.radii",
        ),
        ({"backbone": nn.Linear(3, 4)}, "backbone takes a class and not an object"),
        ({"backbone": nn.Linear, "encoder": POINTS}, "no effect beside a backbone"),
    ],
)
def test_a_wrong_argument_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        PointClassifier(**arguments)


def test_a_learning_rate_that_is_set_later_is_trained_with():
    task = SkeletonClassifier()
    task.lr = 0.5
    trainer = Trainer(max_epochs=1)
    trainer.fit(task, SkeletonDataModule(root=write_own(Path("own"), "skeleton")))
    assert trainer.optimizers[0].defaults["lr"] == task.hparams.lr == 0.5


def test_an_unknown_data_set_lists_the_built_in_ones():
    with pytest.raises(ValueError, match="Built in"):
        PointCloudDataModule("kinetics")


def test_a_tasks_signature_has_its_settings_and_takes_its_own_defaults_back():
    parameters = inspect.signature(PointClassifier).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert (defaults["pde_weight"], defaults["lr"]) == (0, 2e-3)
    assert PointClassifier(**defaults).hparams == PointClassifier().hparams


def test_a_folder_of_skeletons_trains_the_same_from_python_as_from_the_command_line(cli):
    write_own(Path("own"), "skeleton")
    flags = ["--data.root=own", "--data.dataset.layout=5", "--trainer.max_epochs=2"]
    flags.append("--trainer.precision=32-true")  # as a stock Trainer has on every processor
    outcome = cli(
        "fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", *flags, "--run_dir=run"
    )
    assert outcome.status == 0, outcome.err

    L.seed_everything(0)
    task = SkeletonClassifier()
    Trainer().fit(task, SkeletonDataModule({"layout": 5}, root="own"))
    assert_close(task.network.state_dict(), weights(Path("run")), rtol=0, atol=0)


def test_a_folder_of_depth_starts_from_the_shipped_model_from_python_too():
    write_own(Path("own"), "depth")
    tasks = PointClassifier(), PointClassifier(weights=None)
    for task in tasks:
        Trainer(max_epochs=0).fit(task, PointCloudDataModule(root="own", frames=4, points=64))
    assert [task.hparams.weights for task in tasks] == ["msr", None]
    assert_close(
        tasks[0].network.encoder.state_dict(), Model.load("msr").network.encoder.state_dict()
    )
