"""The commands that use a trained model: `predict`, `embed`, `detect`, `export` and `generate`."""

from __future__ import annotations

import json
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from datamodules.errors import InputError, explain
from datamodules.files import write_whole
from lightning_app.commands.parsing import (
    Command,
    add_checkpoint_flag,
    add_config_flag,
    positive_int,
)
from lightning_app.records import read_rows, write_rows
from lightning_app.terminal import say

if TYPE_CHECKING:
    import numpy as np

    from datamodules.formats.source import Source
    from datamodules.preprocessor import Preprocessor
    from lightning_app.model import Model
    from lightning_app.prediction import Action, Event, Prediction

SENSOR_HELP = (
    "To describe your sensor, pass flags such as --data.dataset.frame_rate 25. The other keys of "
    "data.dataset that apply are camera.*, unit, axes, up, depth_range, box, empty_room, "
    "whole_scene and columns. docs/own-data.md explains them."
)
GENERATE_HELP = "It also takes --seed_everything, --data.dataset.* and --model.adaptation.*."
ACTIONS_HEADER = ["path", "label", "start", "end", "probability", "start_seconds", "end_seconds"]

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class RecordingArguments:
    """The recordings that a command line names, alone or in folders and zips.

    A bad recording is reported, and the rest go on.

    Args:
        json_failures: Also print a JSON line with a null label for each bad recording.

    Attributes:
        exit_status: 1 once any recording has failed, and 0 until then.
    """

    def __init__(
        self, names: Sequence[str], preprocessor: Preprocessor, json_failures: bool
    ) -> None:
        self.names = names
        self.preprocessor = preprocessor
        self.json_failures = json_failures
        self.exit_status = 0

    def answers(self, ask: Callable[[Source], Answer]) -> Iterator[tuple[str, Answer]]:
        """Yield the path of each good recording, and what `ask` returns for it."""
        for name in self.names:
            try:
                sources = self._recordings_in(name)
            except (InputError, OSError) as error:
                self._report_failure(name, explain(error))
                continue

            for path, source in sources.items():
                try:
                    answer = ask(source)
                except (InputError, OSError) as error:
                    self._report_failure(path, explain(error))
                else:
                    yield path, answer

    def _recordings_in(self, name: str) -> dict[str, Source]:
        """Return the recordings in a folder, a zip or a pickle by their paths, or the named one."""
        from datamodules.formats.source import PYSKL_SUFFIXES, file_source, why_broken
        from datamodules.listing.by_folder import find_recordings_at, leads_into_file

        source = file_source(Path(), name)
        is_recording = self.preprocessor.is_recording
        is_pickle = source.suffix in PYSKL_SUFFIXES and not source.entry and is_recording(source)
        is_zipped = source.suffix == ".zip" or (leads_into_file(Path(name)) and not source.entry)
        if is_pickle or is_zipped or (source.is_folder and not is_recording(source)):
            contents = find_recordings_at(Path(name), self.preprocessor.suffixes, is_recording)
            for archive in contents.broken:
                self._report_failure(archive.path, why_broken(archive))
            if contents.recordings:
                return {recording.path: recording for recording in contents.recordings}
            if leads_into_file(Path(name)):
                raise InputError("it holds no recording in a format that this model reads")
        # If it is no recording either, reading it says why.
        return {name: source}

    def _report_failure(self, path: str, reason: str) -> None:
        reason = reason.removeprefix(f"{path}: ")  # the system's errors name their file
        log.error("error: %s: %s", path, reason)
        if self.json_failures:
            say(json.dumps({"path": path, "label": None, "probability": None, "reason": reason}))
        self.exit_status = 1


def _add_recording_flags(parser: ArgumentParser) -> None:
    """Add what `predict`, `embed` and `detect` share: a model, recordings and their sensor."""
    add_checkpoint_flag(parser)
    parser.add_argument(
        "recordings",
        nargs="+",
        metavar="RECORDING",
        help="a raw file, a folder of frames, or a folder or a zip of recordings",
    )
    add_config_flag(parser, help="a data config that describes the sensor of these recordings")


def _add_predict_flags(parser: ArgumentParser) -> None:
    _add_recording_flags(parser)
    parser.add_argument("--top", type=positive_int, metavar="N", help="give the N likeliest labels")


def predict(options: Namespace) -> int:
    """Print the likeliest labels of each recording."""
    model = _load_model(options)
    model.require_head()
    model.require_not_detector()

    recordings = RecordingArguments(options.recordings, model.preprocessor, options.json)
    for path, prediction in recordings.answers(model.predict):
        for answer in prediction.people:
            _print_prediction(path, answer, model.classes, options)
    return recordings.exit_status


def _print_prediction(
    path: str, prediction: Prediction, classes: Sequence[str], options: Namespace
) -> None:
    """Print the likeliest labels of one person, or of everyone, or else why there is none."""
    pairs = zip(classes, prediction.probabilities.tolist(), strict=True)
    likeliest = sorted(pairs, key=lambda pair: pair[1], reverse=True)[: options.top or 1]
    if not options.json:
        labels = ", ".join(f"{label} ({probability:.1%})" for label, probability in likeliest)
        if prediction.reason:
            guesses = f". Best guess: {labels}" if prediction.guess else ""
            labels = prediction.reason + guesses
        say(f"{_whose(path, prediction.person)}: {labels}")
        return

    line: dict[str, Any] = {"path": path}
    top = [{"label": label, "probability": probability} for label, probability in likeliest]
    if prediction.label is None:
        line |= {"label": None, "probability": None, "reason": prediction.reason}
    else:
        line |= top[0]
    if prediction.guess and (options.top or prediction.label is None):
        line["top"] = top
    if prediction.person is not None:
        line["person"] = prediction.person
    say(json.dumps(line))


def _whose(path: str, person: int | None) -> str:
    """Return the words with which a printed answer begins."""
    return path if person is None else f"{path}, person {person}"


def _add_embed_flags(parser: ArgumentParser) -> None:
    _add_recording_flags(parser)
    parser.add_argument(
        "--out",
        required=True,
        metavar="OUT.npz",
        help="the file to write, with `paths` and `features`",
    )


def embed(options: Namespace) -> int:
    """Write each recording's path and feature to an `.npz` file."""
    import numpy as np

    out = Path(options.out)
    inputs = [Path(name).resolve() for name in options.recordings]
    if out.suffix != ".npz" or out.resolve() in inputs:
        raise InputError(f"--out {out} must end in .npz, and must not be one of the recordings")
    model = _load_model(options)
    model.require_not_detector()
    out.parent.mkdir(parents=True, exist_ok=True)

    recordings = RecordingArguments(options.recordings, model.preprocessor, json_failures=False)
    answers = list(recordings.answers(model.embed))
    if answers:
        paths = np.array([path for path, _ in answers])
        features = np.array([feature for _, feature in answers])
        write_whole(out, _npz_bytes({"paths": paths, "features": features}))

        count, width = features.shape
        facts = {"out": str(out), "recordings": count, "width": width}
        say(json.dumps(facts) if options.json else f"{out}: {count} x {width} features")
    return recordings.exit_status


def _add_detect_flags(parser: ArgumentParser) -> None:
    _add_recording_flags(parser)
    parser.add_argument("--out", metavar="OUT.csv", help="also write the actions to this file")
    parser.add_argument(
        "--picture", metavar="OUT.png", help="draw each recording's timeline, as .png, .pdf or .svg"
    )


def detect(options: Namespace) -> int:
    """Print the actions in each recording, and write them as a table and a picture if asked."""
    out = _output_file(options.out, "--out", [".csv"])
    picture = _output_file(options.picture, "--picture", [".png", ".pdf", ".svg"])
    if out and out.exists() and not _is_table_of_actions(out):
        raise InputError(f"--out {out} exists, and is not a table of actions. Name another file")
    model = _load_model(options)
    model.require_head()

    recordings = RecordingArguments(options.recordings, model.preprocessor, options.json)
    rows, timelines = [], []
    for path, detections in recordings.answers(model.scan):
        _print_actions(path, detections.actions, options.json)
        _report_unlabelled(path, detections.unlabelled)
        rows += [_fields_of(path, action) for action in detections.actions]
        timelines += detections.timelines(path, model.classes)

    if out and timelines:
        header = list(dict.fromkeys([*ACTIONS_HEADER, *(key for row in rows for key in row)]))
        write_rows(out, [header, *([row.get(key, "") for key in header] for row in rows)])
    if picture and timelines:
        from lightning_app.report.figures import save_figure
        from lightning_app.report.pictures import draw_timelines

        save_figure(draw_timelines(timelines, model.classes), picture)
    return recordings.exit_status


def _is_table_of_actions(path: Path) -> bool:
    """Return whether a file begins with a header that `detect` writes, or once wrote."""
    try:
        rows = read_rows(path)
    except InputError:  # `detect` wrote UTF-8, so another program has saved this
        return False
    return bool(rows) and rows[0] in (
        [*ACTIONS_HEADER, "person"],
        ACTIONS_HEADER,
        ACTIONS_HEADER[:5],
    )


def _fields_of(path: str, action: Action) -> dict[str, Any]:
    """Return an action as a JSON line or a row. It has a `person` only if it is one person's."""
    fields = {"path": path, **asdict(action)}
    return {key: value for key, value in fields.items() if value is not None}


def _print_actions(path: str, actions: Sequence[Action], as_json: bool) -> None:
    for action in actions:
        if as_json:
            say(json.dumps(_fields_of(path, action)))
        else:
            frames = f"frames {action.start} to {action.end}"
            seconds = f"{action.start_seconds:.2f} to {action.end_seconds:.2f} s"
            whose = _whose(path, action.person)
            say(f"{whose}: {action.label} in {frames}, {seconds} ({action.probability:.1%})")
    if not actions and not as_json:
        say(f"{path}: no action")


def _report_unlabelled(path: str, movements: Sequence[Event]) -> None:
    """Say on standard error why each of some movements is not among the actions."""
    for movement in movements:
        action = movement.action
        where = f"{_whose(path, action.person)}, frames {action.start} to {action.end}"
        guess = f"{action.label} ({action.probability:.1%})"
        log.info("%s: %s. Best guess: %s", where, movement.reason, guess)


def _add_export_flags(parser: ArgumentParser) -> None:
    add_checkpoint_flag(parser)
    parser.add_argument("--out", required=True, metavar="OUT.onnx", help="the file to write")


def export(options: Namespace) -> int:
    """Write a classifier or a detector as an ONNX file."""
    out = _output_file(options.out, "--out", [".onnx"])
    assert out
    if not all(find_spec(package) for package in ("onnx", "onnxruntime", "onnxscript")):
        raise InputError('export needs the extra onnx. In a clone: pip install ".[onnx]"')
    from lightning_app.onnx_export import to_onnx

    model = _load_model(options)
    model.require_head()
    content, difference = to_onnx(model)
    write_whole(out, content)

    frames, points = model.preprocessor.input_shape
    if options.json:
        shape = ["batch", frames, points, 3]
        say(json.dumps({"out": str(out), "clips": shape, "difference": difference}))
    else:
        clips = f"clips (batch, {frames}, {points}, 3)"
        say(f"{out}: maps {clips} to logits, which match PyTorch's to within {difference:.1e}")
    return 0


def _add_generate_flags(parser: ArgumentParser) -> None:
    add_checkpoint_flag(parser, "a checkpoint of skeleton pretraining")
    add = parser.add_argument
    add("recording", metavar="RECORDING", help="a file of one skeleton recording")
    add(
        "--mode",
        action="append",
        help="denoise, vary, complete or repair; may be repeated (default: all four)",
    )
    add("--out", metavar="DIR", help="the folder to write into (default: generated/NAME)")
    add("--level", type=float, default=0.3, help="for denoise: how much noise to add, from 0 to 1")
    add(
        "--hide",
        choices=("random", "middle", "end", "arm"),
        default="random",
        help="for complete: what to hide; random hides as much as training did, or else half",
    )
    add(
        "--corruption",
        choices=("none", "noise", "arm"),
        default="none",
        help="for repair: how to damage the recording first",
    )
    add(
        "--sampler",
        choices=("ddim", "ancestral"),
        default="ddim",
        help="for vary and complete: the diffusion sampler",
    )
    add("--hops", type=int, default=50, help="the number of steps that the sampler takes")


def generate(options: Namespace) -> int:
    """Write each mode's clips as arrays, as a strip of frames and as an animation."""
    from datamodules.formats.source import file_source, naming
    from lightning_app.checkpoint import Checkpoint
    from lightning_app.generation import MODES, Showcase
    from lightning_app.report.pictures import PosePictures

    if not 0 <= options.level <= 1 or options.hops < 1:
        raise InputError("--level must be from 0 to 1, and --hops at least 1")
    modes = options.mode or MODES
    if unknown := set(modes) - set(MODES):
        raise InputError(f"--mode must be {' or '.join(MODES)}, not {min(unknown)}")

    showcase = Showcase.load(Checkpoint.read(options.ckpt_path), options.sources)
    showcase = replace(
        showcase,
        generation=replace(showcase.generation, sampler=options.sampler, hops=options.hops),
        level=options.level,
        hide=options.hide,
        corruption=options.corruption,
    )
    source = file_source(Path(), options.recording)
    with naming(source):
        recording = showcase.preprocessor.read_editable(source)
    folder = Path(options.out or Path("generated", source.stem))

    for mode in modes:
        clips = showcase.run(mode, recording.clip)
        pictures = PosePictures(clips, showcase.preprocessor)
        contents = {
            "npz": _npz_bytes({name: recording.restore(clip) for name, clip in clips.items()}),
            "png": pictures.strip_png(),
            "gif": pictures.animation_gif(recording.seconds),
        }
        paths = {suffix: str(folder / f"{mode}.{suffix}") for suffix in contents}
        folder.mkdir(parents=True, exist_ok=True)
        for suffix, content in contents.items():
            write_whole(Path(paths[suffix]), content)

        line = f"{mode}: {', '.join(paths.values())}"
        say(json.dumps({"mode": mode, **paths}) if options.json else line)
    return 0


def _load_model(options: Namespace) -> Model:
    from lightning_app.checkpoint import Checkpoint
    from lightning_app.model import Model

    return Model(Checkpoint.read(options.ckpt_path), options.sources)


def _output_file(name: str | None, flag: str, suffixes: Sequence[str]) -> Path | None:
    """Return the path that a flag names, with its folder made, or None if the flag is not given."""
    if name is None:
        return None
    path = Path(name)
    if path.suffix not in suffixes:
        raise InputError(f"{flag} {name} must end in {' or '.join(suffixes)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _npz_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    import numpy as np

    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


COMMANDS = [
    Command(
        "predict",
        "label raw recordings",
        _add_predict_flags,
        predict,
        SENSOR_HELP,
    ),
    Command(
        "embed",
        "write one feature row for each raw recording",
        _add_embed_flags,
        embed,
        SENSOR_HELP,
    ),
    Command(
        "detect",
        "find the actions in untrimmed recordings",
        _add_detect_flags,
        detect,
        SENSOR_HELP,
    ),
    Command(
        "export",
        "write a classifier as an ONNX file",
        _add_export_flags,
        export,
    ),
    Command(
        "generate",
        "denoise, vary, complete or repair a skeleton recording, as arrays and pictures",
        _add_generate_flags,
        generate,
        GENERATE_HELP,
    ),
]
