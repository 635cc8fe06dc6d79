"""`motion-pde validate` and `motion-pde test`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext

from datamodules.errors import InputError
from datamodules.own.labels import folded
from datamodules.settings import Split
from lightning_app.configuration import Layer, modality_of, resolve
from lightning_app.processes import team
from lightning_app.processes.signals import stopping_on_signals
from lightning_app.storage.checkpoints import Checkpoint, read_checkpoint
from lightning_app.storage.run_folder import RunFolder
from lightning_app.storage.weights import shape_of
from lightning_app.training.results import print_result
from lightning_app.training.scoring import evaluate
from lightning_app.training.trainers import make_trainer


def run(options: Namespace, flags: Sequence[str]) -> int:
    checkpoint = read_checkpoint(options.ckpt_path)
    # The model is the checkpoint's. A config only says which data to score, and on what.
    layers = checkpoint.overlays(options.config)
    overlays: list[Layer] = [
        (name, {key: content[key] for key in ("data", "trainer") if key in content})
        for name, content in layers
    ]
    stack = [own_settings(checkpoint, layers), *overlays, shape_of(checkpoint)]
    config, known = resolve(stack, flags), checkpoint.dataset["classes"]
    found = {*map(folded, config.data.dataset.classes)}
    if config.data.dataset.is_own and found <= {*map(folded, known)}:
        config = resolve([*stack, ("classes", {"data": {"dataset": {"classes": known}}})], flags)
    config.seed = checkpoint.config["seed_everything"]  # scoring itself draws nothing
    if config.stage != "pretrain" and config.data.dataset.classes != known:
        raise InputError(f"{checkpoint.path} knows other classes than {config.data.dataset.name}'s")
    if options.command == "validate" and not config.data.val_subjects:
        raise InputError(f"{checkpoint.path} was trained without --data.val_subjects")
    folder = RunFolder(options.run_dir) if options.run_dir else None
    if folder and (folder.config.exists() or any(folder.path.glob("1-*/config.yaml"))):
        raise InputError(f"--run_dir {folder.path} keeps a training run's result. Choose another")
    split: Split = "val" if options.command == "validate" else "test"
    with (
        stopping_on_signals(resumable=bool(folder)),
        team.assembled(make_trainer(config)),
        folder.held() if folder else nullcontext(),
    ):
        print_result(evaluate(config, checkpoint, split, folder), options.json)
    return 0


def own_settings(checkpoint: Checkpoint, layers: Sequence[Layer]) -> Layer:
    """The checkpoint's settings, less those of its data set if `layers` describe another."""
    source, settings = checkpoint.layer()
    sections = [content["data"] for _, content in layers if isinstance(content.get("data"), dict)]
    described = [data["dataset"] for data in sections if isinstance(data.get("dataset"), dict)]
    names = [dataset["name"] for dataset in described if "name" in dataset]
    whole = any("classes" in dataset for dataset in described)
    if whole and modality_of(layers) != settings["modality"]:
        raise InputError(f"{source} is a {settings['modality']} model, and --config is not for one")
    if names and names[-1] != checkpoint.dataset["name"]:
        for key in ("root", "protocol", "val_subjects", *(["dataset"] if whole else [])):
            del settings["data"][key]
    return source, settings
