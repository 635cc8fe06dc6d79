"""Footage as a GIF: with its labels for `motion-pde view`, or small and bare for a page."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from datamodules.listing.rows import NO_ACTION
from datamodules.preprocessor import Preprocessor
from lightning_app.network.classifier import Network
from lightning_app.report.drawing import ROOM, TEXT_COLOUR, Painter, colour_of, gif_of, lettering
from lightning_app.report.figures import shorten
from lightning_app.report.footage import FOOTAGE, MAX_SECONDS, Footage
from lightning_app.terminal import printable

# Sizes are in pixels.
VIEW_SIZE = 480, 360
THUMBNAIL_SIZE = 240, 180
PADDING = 10
FONT_SIZE = 14
LINE_HEIGHT = 20
BAR_HEIGHT = 6
ROW_HEIGHT = LINE_HEIGHT + 2 * BAR_HEIGHT
LINE_CHARACTERS = 58
MAX_NOTE_LINES = 8
DARK_SHADE, PALE_SHADE = 4, 24

# To stay within these, frames are skipped. The pace is kept.
MAX_PICTURES = 240
MAX_THUMBNAIL_PICTURES = 36
MAX_PICTURES_PER_SECOND = 40


class Label(NamedTuple):
    """The `text` that stands for one person, or for everyone, in some `frames` of footage.

    Unless it `is_action`, it says why there is none.
    """

    frames: range
    text: str
    is_action: bool = True


Labels = Mapping[int | None, Sequence[Label]]
"""The labels of each person by their number, or under None those of everyone in view."""


def thumbnail(
    preprocessor: Preprocessor, content: Any, network: Network | None = None, label: int = 0
) -> bytes:
    """Return a small GIF of a cleaned recording, such as `Selection.open` gives.

    Args:
        network: If given, what speaks most for the class `label` in this network is marked.
    """
    footage = FOOTAGE[preprocessor.modality].of_content(preprocessor, content)
    frames = range(min(len(footage), preprocessor.frames_in(MAX_SECONDS)))
    if network is not None:
        footage.mark(network, label, frames, person=None)

    shown = _shown_frames(footage.times[: len(frames) + 1], MAX_THUMBNAIL_PICTURES)
    snapshots = [footage.snapshot(frame) for frame in shown]
    painter = Painter(snapshots, preprocessor.dataset, THUMBNAIL_SIZE, fills=True)
    return gif_of(map(painter.paint, snapshots), footage.times[[*shown, len(frames)]])


def animate(footage: Footage, title: str, labels: Labels, notes: Sequence[str]) -> bytes:
    """Return a GIF of footage, with its title and time above, and labels and notes below."""
    shown = _shown_frames(footage.times, MAX_PICTURES)
    painter = Painter(map(footage.snapshot, shown), footage.preprocessor.dataset, VIEW_SIZE, True)
    people = {frame: sorted(footage.bodies(frame).keys() - {ROOM}) for frame in shown}
    rows = _rows_by_frame(people, labels)

    width, height = VIEW_SIZE
    picture_top = LINE_HEIGHT + PADDING
    rows_top = picture_top + height + PADDING // 2
    notes_top = rows_top + ROW_HEIGHT * max(map(len, rows.values()))
    lines = [line for note in notes for line in _wrapped(note)]

    background = Image.new("RGB", (width, notes_top + LINE_HEIGHT * len(lines) + PADDING), "white")
    _write(background, shorten(title, 40), PADDING // 2)
    for index, line in enumerate(lines):
        _write(background, line, notes_top + index * LINE_HEIGHT)

    def picture(frame: int) -> Image.Image:
        sheet = background.copy()
        sheet.paste(painter.paint(footage.snapshot(frame)), (0, picture_top))
        _write(sheet, f"{footage.times[frame]:.1f} s", PADDING // 2, at_right=True)
        for index, person in enumerate(rows[frame]):
            top = rows_top + index * ROW_HEIGHT
            own = labels.get(person, ()) if labels else None
            _draw_row(sheet, top, person, own, frame, footage.times)
        return sheet

    return gif_of(map(picture, shown), footage.times[[*shown, len(footage)]])


def _shown_frames(times: np.ndarray, max_count: int) -> list[int]:
    """Return every n-th frame, given the `times` (frames + 1,), so that the steps are even."""
    frames, seconds = len(times) - 1, times[-1] - times[0]
    step = math.ceil(frames / min(max_count, seconds * MAX_PICTURES_PER_SECOND))
    return list(range(0, frames, step))


def _rows_by_frame(
    people: Mapping[int, Sequence[int]], labels: Labels
) -> Mapping[int, Sequence[int | None]]:
    """Return whose rows stand below each frame, given the `people` who are in each.

    A row of labels stays in its place, unless there are more people than are ever there at once.
    """
    if None in labels:
        return dict.fromkeys(people, (None,))
    everyone = sorted(set().union(*people.values()))
    if len(everyone) < 2 and not labels:
        return dict.fromkeys(people, ())
    if labels and len(everyone) <= max(map(len, people.values())):
        return dict.fromkeys(people, everyone)
    return people


def _draw_row(
    sheet: Image.Image,
    top: int,
    person: int | None,
    labels: Sequence[Label] | None,
    frame: int,
    times: np.ndarray,
) -> None:
    """Write a person's label in one frame, above a bar of when they have any and a cursor.

    Args:
        labels: The person's labels, or None if no model has been asked.
    """
    words = [] if person is None else [f"person {person}"]
    if labels is not None:
        words.append(next((label.text for label in labels if frame in label.frames), NO_ACTION))
    colour = colour_of(ROOM, DARK_SHADE) if person is None else colour_of(person)
    _write(sheet, ": ".join(words), top, colour)

    def draw_bar(frames: range, fill: tuple[int, ...] | str, overhang: int = 0) -> None:
        ends = times[[frames.start, frames.stop]]
        left, right = np.interp(ends, times[[0, -1]], (PADDING, sheet.width - PADDING)).round()
        upper, lower = top + LINE_HEIGHT - overhang, top + LINE_HEIGHT + BAR_HEIGHT + overhang
        ImageDraw.Draw(sheet).rectangle((left, upper, max(right - 1, left + 1), lower), fill)

    if labels is not None:
        draw_bar(range(len(times) - 1), colour_of(ROOM, PALE_SHADE))
        for label in labels:
            if label.is_action:
                draw_bar(label.frames, colour)
        draw_bar(range(frame, frame), TEXT_COLOUR, overhang=2)


def _wrapped(note: str) -> list[str]:
    return textwrap.wrap(
        printable(note), LINE_CHARACTERS, max_lines=MAX_NOTE_LINES, break_on_hyphens=False
    )


def _write(
    sheet: Image.Image,
    text: str,
    top: int,
    colour: tuple[int, ...] | str = TEXT_COLOUR,
    at_right: bool = False,
) -> None:
    """Write a line of text against the left or the right margin."""
    text, font = lettering(text.replace("\n", " "), FONT_SIZE)
    x, anchor = (sheet.width - PADDING, "ra") if at_right else (PADDING, "la")
    ImageDraw.Draw(sheet).text((x, top), text, colour, font, anchor)
