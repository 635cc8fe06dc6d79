"""A training step never waits for the device, and whole runs work on a GPU."""

from contextlib import nullcontext

import pytest
import torch
from configs import task_of
from lightning.pytorch import Trainer
from runs import assert_same_weights, ended, started
from skeletons import write_set
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from datamodules.local_batch import LocalBatch
from lightning_app.callbacks import MetricsFile
from lightning_app.config.stages import stages_of
from motion_pde.ops import gpu

pytestmark = pytest.mark.slow

GPUS = torch.cuda.device_count()
needs_gpu = pytest.mark.skipif(not GPUS, reason="needs a GPU")
CONFIGS = {
    "point_cloud": ["msr.yaml", "ntu60.yaml"],
    "skeleton": ["ntu60-skeleton.yaml", "utd-skeleton.yaml"],
}
STAGES = [(name, stage) for kind in CONFIGS for name in CONFIGS[kind] for stage in stages_of(kind)]
MIRROR = "--data.mirror=true"
OTHER_LOSSES = [
    ("msr.yaml", "pretrain", ["--model.pde_loss=paper"]),
    ("msr.yaml", "pretrain", ["--model.matching=cosine", "--model.target=temporal"]),
    ("msr.yaml", "finetune", ["--model.temporal_head=8"]),
    ("msr.yaml", "end_to_end", [MIRROR]),
    ("msr.yaml", "end_to_end", [MIRROR, "--model.self_training=true"]),
    ("utd-skeleton.yaml", "finetune", ["--model.self_training=true"]),
]
every_stage = pytest.mark.parametrize(("name", "stage"), STAGES)


class CrossingDevices(TorchDispatchMode):
    """Notes each operation whose tensors lie on two devices. A GPU would wait for the copy."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [each for each in tree_leaves((args, kwargs, result)) if torch.is_tensor(each)]
        # A single number on the host is passed to a kernel as an argument, unless it is copied.
        is_copy = "copy" in str(operation)
        devices = {each.device for each in tensors if each.ndim or each.is_meta or is_copy}
        if len(devices) > 1:
            self.operations.append(str(operation))
        return result


def training_step(name, stage, device, flags=()):
    stages = [] if stage == "end_to_end" else [f"{stage}.yaml"]
    task, labels = (
        task_of(name, *stages, flags=flags).to(device).train(),
        torch.arange(2, device=device),
    )
    task.network.look_at_both_images(MIRROR in flags, [0, 2])  # as the data would have it
    task.planned_steps = 1  # the idempotency terms have begun
    task.trainer, task.log = Trainer(accelerator="cpu", logger=False), lambda *_, **__: None
    bodies = 3 if task.settings.modality == "skeleton" else 2
    batch = {"clips": torch.randn(bodies, *task.clip_shape, 3, device=device), "labels": labels}
    batch |= {"recordings": labels, "local": LocalBatch(0, bodies, bodies)}
    batch["local_labels"] = LocalBatch(0, 2, 2)
    if task.settings.modality == "skeleton":
        batch["people"] = torch.tensor([[0, 0], [1, 2]], device=device)
    if task.needs.guesses:
        task.guesses.labels = torch.arange(2, device=device)

    def step():
        with torch.autocast("cuda", torch.bfloat16, enabled=device == "cuda"):
            loss = task.training_step(batch, 0)
        loss.backward()
        return [parameter.grad for parameter in task.parameters() if parameter.requires_grad]

    return step


@pytest.mark.parametrize(
    ("name", "stage", "flags"), [(*each, []) for each in STAGES] + OTHER_LOSSES
)
def test_a_step_reads_no_value_copies_none_and_reaches_every_parameter(
    name, stage, flags, monkeypatch
):
    """Meta tensors have only shapes, so reading one fails, as does a shape that depends on one."""
    monkeypatch.setattr(gpu, "launch", lambda *_, **__: None)
    monkeypatch.setattr("motion_pde.encoder.operations_for", lambda *_: gpu)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it refuses them
    step = training_step(name, stage, "meta", flags)
    step()  # which may move a metric to the device
    with CrossingDevices() as watcher:
        gradients = step()
    assert gradients and all(gradient is not None for gradient in gradients)
    assert watcher.operations == []


def test_a_copy_from_the_host_is_noticed():
    on_device = torch.ones(3, device="meta")
    with CrossingDevices() as watcher:
        on_device * torch.tensor(2.0)
        torch.arange(3).to(on_device)
    assert watcher.operations == ["aten._to_copy.default"]


@needs_gpu
@every_stage
def test_a_step_does_not_synchronise(name, stage):
    step = training_step(name, stage, "cuda")
    step()  # compiles
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradients = step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(gradient.isfinite().all() for gradient in gradients)


@needs_gpu
def test_the_loop_round_the_step_does_not_synchronise(cli, small, monkeypatch):
    def watch(self, trainer, task, batch, batch_idx):
        torch.cuda.set_sync_debug_mode("error" if batch_idx in (1, 2) else "default")

    monkeypatch.setattr(MetricsFile, "on_train_batch_start", watch)
    try:
        assert cli("fit", *small, "--trainer.accelerator=gpu", "--data.batch_size=2").status == 0
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_a_gpu_trains_and_scores_as_a_cpu_does(cli, small, tmp_path):
    write_set(tmp_path, "a{}_s{}_t1_skeleton.mat")
    skeletons = ["--config", "utd-skeleton.yaml", "--data.root", tmp_path, "--trainer.max_epochs=4"]
    for name, flags in {"points": small, "skeletons": skeletons}.items():
        flags = [*flags, "--trainer.accelerator=gpu", "--run_dir", tmp_path / name, "--json"]
        result = cli("fit", *flags).json
        assert result["hardware"]["device"] == torch.cuda.get_device_name()
        checkpoint = tmp_path / name / "last.ckpt"
        again = cli("test", "--ckpt_path", checkpoint, "--trainer.accelerator=cpu", "--json").json
        assert again["correct"] == result["correct"]


@pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
def test_two_gpus_train_as_one_does(small, tmp_path):
    flags = ["--trainer.accelerator=gpu", "--trainer.precision=64-true", "--model.optimiser=sgd"]
    for devices in ("1", "2"):
        where = ["--trainer.devices", devices, "--run_dir", tmp_path / devices]
        with started("fit", *small, *flags, *where, fresh=True) as process:
            assert ended(process)[0] == 0
    assert_same_weights(tmp_path / "1", tmp_path / "2", 1e-9)
