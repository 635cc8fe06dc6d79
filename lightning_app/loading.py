"""From a checkpoint to the preprocessor and the network that use it. It needs no Lightning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from datamodules.errors import InputError
from datamodules.points.preprocessor import PointPreprocessor
from datamodules.preprocessor import Preprocessor
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.settings import SkeletonPretrainSettings, TaskSettings
from lightning_app.config.sources import SettingSource
from lightning_app.config.trained import merge_for_new_recordings
from lightning_app.network.building import build_network
from lightning_app.network.classifier import Network
from lightning_app.transfer import StoredWeights, Target, load_exactly
from skeleton_idem.encoder import PatchEncoder
from skeleton_idem.generation import Generation
from skeleton_idem.learner import Learner

READ_IN_GENERATION = (
    "seed_everything",
    "model.adaptation.",
    "model.diffusion.",
    "model.mask_ratio",
)


class Loaded(NamedTuple):
    """A trained model, ready for new recordings.

    Attributes:
        settings: The settings under `model`.
        network: In evaluation mode, on the CPU, and without gradients.
        seed: The seed that it was trained with, unless the user gives another.
    """

    settings: TaskSettings
    preprocessor: Preprocessor
    network: Network
    seed: int


def load(
    checkpoint: Checkpoint, sources: Sequence[SettingSource] = (), also_read: Sequence[str] = ()
) -> Loaded:
    """Return the model in a checkpoint.

    Args:
        sources: The user's settings, which say how new recordings differ from the training data.
        also_read: The beginnings of further keys that the caller reads, and a flag may set.
    """
    merged, changes = merge_for_new_recordings(checkpoint, sources, also_read)
    settings, data = merged.model(), merged.data()

    network = build_network(settings, len(data.dataset.classes), data.clip_shape)
    load_exactly(checkpoint, network, Target(settings, data))

    sensor_changes = changes.nested().get("data", {}).get("dataset", {})
    preprocessor = data.make_preprocessor().for_new_recordings(sensor_changes)
    preprocessor = replace(
        preprocessor,
        relates_people=network.relates_people,
        trained_rate=checkpoint.data["dataset"]["frame_rate"],
    )
    if checkpoint.is_shipped and isinstance(preprocessor, PointPreprocessor):
        preprocessor = preprocessor.for_any_sensor(stated=sensor_changes)
    return Loaded(settings, preprocessor, network.eval().requires_grad_(False), merged.seed())


def load_generation(
    checkpoint: Checkpoint, sources: Sequence[SettingSource] = ()
) -> tuple[Loaded, Generation]:
    """Return the model in a checkpoint of skeleton pretraining, and its generator."""
    if not checkpoint.has_generator:
        raise InputError(f"{checkpoint.path} has no generator. Use one from skeleton pretraining")

    loaded = load(checkpoint, sources, READ_IN_GENERATION)
    settings, encoder = loaded.settings, loaded.network.encoder
    assert isinstance(settings, SkeletonPretrainSettings) and isinstance(encoder, PatchEncoder)

    learner = Learner(encoder, settings).eval().requires_grad_(False)
    target = Target(settings, loaded.preprocessor.settings)
    StoredWeights(checkpoint, loaded.network, target, {"learner": learner}).load(learner, "learner")
    return loaded, Generation(encoder, learner)
