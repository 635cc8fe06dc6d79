"""`motion-pde detect`."""

import json
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from datamodules.errors import InputError
from lightning_app.commands.predict import Recordings, load_model
from lightning_app.detection import Segment, Timeline
from lightning_app.storage.records import read_rows, write_rows
from lightning_app.terminal import say

HEADER = ["path", "label", "start", "end", "probability"]


def detect(options: Namespace) -> int:
    out = _target(options.out, "--out", (".csv",))
    picture = _target(options.picture, "--picture", (".png", ".pdf", ".svg"))
    if out and out.exists() and read_rows(out)[:1] != [HEADER]:
        raise InputError(f"--out {out} is there, and is no earlier table of actions")
    recordings = Recordings(model := load_model(options), options.recordings, options.json)
    model.require_classifier()
    rows, timelines, classes = list[Any]([HEADER]), [], model.classes
    for path, (actions, frames) in recordings.each(model.search):
        for action in actions:
            label, start, end, probability = astuple(action)
            line = f"{label} in frames {start} to {end} ({probability:.1%})"
            say(json.dumps({"path": path, **asdict(action)}) if options.json else f"{path}: {line}")
        if not (actions or options.json):
            say(f"{path}: no action")
        rows += [[path, *astuple(action)] for action in actions]
        found = [Segment(classes.index(a.label), a.start, a.end, a.probability) for a in actions]
        timelines.append(Timeline(path, frames, [], found))
    if out and timelines:
        write_rows(out, rows)
    if picture and timelines:
        from lightning_app.pictures.timelines import save_timelines

        save_timelines(timelines, classes, picture)
    return int(recordings.failed)


def _target(name: str | None, flag: str, suffixes: tuple[str, ...]) -> Path | None:
    if name is None:
        return None
    if (path := Path(name)).suffix not in suffixes:
        raise InputError(f"{flag} {name} must end in {' or '.join(suffixes)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
