"""PKU-MMD's label and split files. Its long videos are tables, which `skeleton` reads."""

from pathlib import PurePath

from datamodules.description import Side
from datamodules.errors import InputError
from datamodules.formats.opening import naming, opened
from datamodules.formats.skeleton import read_table
from datamodules.sources import Source


def read_labels(source: Source) -> list[tuple[int, int, int]]:
    """Each action's class (from 1), first frame and end frame."""
    with opened(source, [".txt"]) as file:
        return [(int(a), int(start), int(end)) for a, start, end, _ in read_table(file, (4,))]


def read_split(source: Source) -> dict[str, Side]:
    """The side of each video, by its name in capitals. Each list follows a heading with a colon."""
    lists: list[list[str]] = []
    with naming(source), opened(source, [".txt"]) as file:
        for line in file.read().decode("utf-8-sig").splitlines():
            _, heading, names = line.rpartition(":")
            if heading:
                lists.append([])
            if lists:
                lists[-1] += [PurePath(n).stem.upper() for n in names.replace(",", " ").split()]
        if len(lists) != 2 or not all(lists):
            raise InputError("it must have two lists of videos, each under a heading with a colon")
        if both := {*lists[0]} & {*lists[1]}:
            raise InputError(f"{min(both)} is in both of its lists")
    sides: tuple[Side, ...] = ("train", "test")
    return {name: side for side, names in zip(sides, lists, strict=True) for name in names}
