"""`motion-pde predict` and `motion-pde embed`."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.atomic import write_whole
from datamodules.errors import InputError, explain
from datamodules.module import BROKEN_ZIP
from datamodules.own.finding import find_recordings
from datamodules.sources import Source, file_source
from lightning_app.configuration import section
from lightning_app.inference import OF_THE_SENSOR, Model
from lightning_app.storage.checkpoints import read_checkpoint

log = logging.getLogger(__name__)


def run(options: Namespace, flags: Sequence[str]) -> int:
    checkpoint, sensors = read_checkpoint(options.ckpt_path), []
    for name, content in checkpoint.overlays(options.config):
        dataset = section(name, section(name, content, "data"), "dataset")
        sensors.append((name, {key: dataset[key] for key in OF_THE_SENSOR if key in dataset}))
    batch = Batch(Model(checkpoint, sensors, flags), options.recordings)
    (predict if options.command == "predict" else embed)(batch, options)
    return int(batch.failed)


class Batch:
    """Recordings, folders of recordings and zips. A bad one is named, and the rest go on."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self.model, self.names, self.failed = model, names, False

    def each(self, work: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
        for name in self.names:
            try:
                sources = self._sources(name)
            except (InputError, OSError) as error:
                sources = {}
                self._fail(name, error)
            for path, source in sources.items():
                try:
                    outcome = work(source)
                except (InputError, OSError) as error:
                    self._fail(path, error)
                else:
                    yield path, outcome

    def _sources(self, name: str) -> dict[str, Source]:
        source, data = file_source(Path(), name), self.model._data
        if (source.is_folder and not data.is_recording(source)) or source.suffix == ".zip":
            found, _, broken = find_recordings(Path(name), data.suffixes, data.is_recording)
            for archive in broken:
                self._fail(archive.path, InputError(BROKEN_ZIP))
            if found:
                return {recording.path: recording for recording in found}
        return {name: source}

    def _fail(self, name: str, error: InputError | OSError) -> None:
        log.error("error: %s: %s", name, explain(error))
        self.failed = True


def predict(batch: Batch, options: Namespace) -> None:
    model = batch.model
    model._classifier()
    cameras = (
        model._checkpoint.dataset.get("camera"),
        model._config.plain["data"]["dataset"].get("camera"),
    )
    if cameras[0] != cameras[1]:
        log.warning("Warning: the model was trained on another camera. Check it on known actions.")
    for path, prediction in batch.each(model.predict):
        label, probability = prediction.label, prediction.probability
        if warnings := prediction.warnings:
            log.warning("Warning: %s is unlike the training data: %s.", path, "; ".join(warnings))
        line = {"path": path, "label": label, "probability": probability}
        print(
            json.dumps(line) if options.json else f"{path}: {label} ({probability:.1%})", flush=True
        )


def embed(batch: Batch, options: Namespace) -> None:
    out = options.out
    if out.suffix != ".npz" or out.resolve() in (Path(name).resolve() for name in batch.names):
        raise InputError(f"--out {out} must end in .npz, and must not be one of the recordings")
    out.parent.mkdir(parents=True, exist_ok=True)
    if rows := [*batch.each(batch.model.embed)]:
        paths, features = map(np.array, zip(*rows, strict=True))
        np.savez(file := BytesIO(), paths=paths, features=features)
        write_whole(out, file.getbuffer())
        facts = {"out": str(out), "recordings": len(paths), "width": features.shape[1]}
        print(
            json.dumps(facts)
            if options.json
            else f"{out}: {len(paths)} x {facts['width']} features"
        )
