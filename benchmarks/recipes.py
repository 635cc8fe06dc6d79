"""Try changes to the recipe of Table 2: `python benchmarks/recipes.py OUT`.

Each training subject of MSR Action3D is held out in turn, and the test subjects are never scored.
The settings are those of `msr.yaml`, `narrow.yaml` and `finetune.yaml`. OUT keeps every finished
run, so the same command goes on where it stopped.
"""

import logging
from pathlib import Path

import lightning as L
import torch
from jsonargparse import auto_cli
from lightning.pytorch.callbacks import EMAWeightAveraging
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div

from datamodules import PointCloudDataModule
from datamodules.batches import Batch
from lightning_app import PointClassifier
from lightning_app.memory import tune_memory
from lightning_app.network.classifier import Network
from lightning_app.tasks.objectives import Classification, Losses, Progress

SUBJECTS = (1, 2, 3, 4, 5)
TEACHER_SEEDS = (0, 1, 2)
ENCODER = {"neighbours": [32, 16, 8], "widths": [[64], [64, 128], [128, 256]]}
CLIPS = {"frames": 12, "points": 512, "clips_per_recording": 2, "batch_size": 8}
USUAL_GAP, GAPS = 2, (1, 2, 3)
TEMPERATURE = 2  # of distillation


class Attention(nn.Module):
    """Each channel's mean over the tokens, with learned weights that start near its maximum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.full((width,), 3.0))
        self.relevance = nn.Linear(width, 1)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, time, place, channel) to (batch, channel)."""
        tokens = features.flatten(1, 2).float()
        weights = (self.sharpness * tokens + self.relevance(tokens)).softmax(1)
        return (weights * tokens).sum(1)


class Distillation(Classification):
    """The cross-entropy, plus the divergence from the `teachers`' mean logits for each clip."""

    teachers: list[Network]

    def losses(self, network: Network, batch: Batch, progress: Progress) -> Losses:
        values, features = super().losses(network, batch, progress)
        with torch.no_grad():
            taught = torch.stack([teacher(batch["clips"]) for teacher in self.teachers]).mean(0)
        own = network.logits("max", features, batch)
        own, taught = ((logits.float() / TEMPERATURE).log_softmax(1) for logits in (own, taught))
        divergence = kl_div(own, taught, reduction="batchmean", log_target=True)
        return Losses(values | {"loss": values["loss"] + TEMPERATURE**2 * divergence}, features)


def data_for(subject: int, gap: int = USUAL_GAP, speed: float = 0) -> PointCloudDataModule:
    return PointCloudDataModule(
        "msr", val_subjects=[subject], frame_stride=gap, augmentation={"speed": speed}, **CLIPS
    )


def new_task() -> PointClassifier:
    return PointClassifier(20, encoder=ENCODER, vote="logit")


def run(change: str, seed: int, subject: int, out: Path, epochs: int) -> dict:
    """Train with a `change`. Return the `weights`, and the held-out `logits` and `labels`."""
    path = out / f"{change}-seed{seed}-subject{subject}.pt"
    if path.exists():
        return torch.load(path, weights_only=True)

    teachers = []
    for teacher_seed in TEACHER_SEEDS if change == "distilled" else ():
        teachers.append(new_task().network.eval())
        teachers[-1].load_state_dict(run("none", teacher_seed, subject, out, epochs)["weights"])

    L.seed_everything(seed, verbose=False)
    task = new_task()
    if change == "attention":
        task.network.neck = Attention(task.network.encoder.width)
    if change == "distilled":
        task.objective = Distillation(task.settings)
        task.objective.teachers = teachers

    trainer = L.Trainer(
        max_epochs=epochs,
        precision="bf16-mixed" if change == "bfloat16" else "32-true",
        callbacks=[EMAWeightAveraging(decay=0.99)] if change == "averaged" else [],
        check_val_every_n_epoch=epochs + 1,
        barebones=True,
    )
    trainer.fit(task, data_for(subject, speed=0.4 if change == "gaps" else 0))

    votes = []
    for gap in GAPS if change == "gaps" else [USUAL_GAP]:
        trainer.validate(task, data_for(subject, gap), verbose=False)
        votes.append(task.scores.probabilities.log())
    outcome = {
        "weights": task.network.state_dict(),
        "logits": torch.stack(votes).mean(0),
        "labels": task.scores.recordings.labels,
    }
    torch.save(outcome, path)
    return outcome


def compare(
    out: Path,
    changes: tuple[str, ...] = ("none", "averaged", "gaps", "attention", "distilled"),
    seeds: tuple[int, ...] = (0,),
    epochs: int = 40,
) -> None:
    """Print each change's pooled accuracy, and the recordings that it wins and loses.

    Args:
        out: Where the runs are kept.
        changes: What to try, each against `none` with the same seed. There is also `bfloat16`.
        seeds: Each trains all five folds.
        epochs: Of each run.
    """
    tune_memory()
    logging.disable(logging.WARNING)
    out.mkdir(parents=True, exist_ok=True)

    def pooled(change: str) -> tuple[Tensor, Tensor]:
        """Return whether each held-out recording is right, and the mean log loss."""
        runs = [run(change, seed, subject, out, epochs) for seed in seeds for subject in SUBJECTS]
        logits, labels = (torch.cat([each[key] for each in runs]) for key in ("logits", "labels"))
        return logits.argmax(1) == labels, cross_entropy(logits, labels)

    for change in changes:
        (right, loss), (usual, _) = pooled(change), pooled("none")
        won, lost = int((right & ~usual).sum()), int((usual & ~right).sum())
        scores = f"{right.float().mean():.1%} of {len(right)}, log loss {loss:.3f}"
        print(f"{change}: {scores}, won {won}, lost {lost}", flush=True)


if __name__ == "__main__":
    auto_cli(compare)
