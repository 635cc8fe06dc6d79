"""One LightningModule for each stage of training."""

from lightning_app.tasks.base import Task
from lightning_app.tasks.classify import EndToEnd, Finetune
from lightning_app.tasks.pretrain import Pretrain
from lightning_app.tasks.probe import Probe

STAGES: dict[str, type[Task]] = {
    "end_to_end": EndToEnd,
    "pretrain": Pretrain,
    "finetune": Finetune,
    "probe": Probe,
}
