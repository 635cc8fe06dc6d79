"""Lay PRECOG (Jardim, 2016) out for detect.yaml: `python benchmarks/precog.py ZIP FOLDER`.

Its files hold each frame's class, which becomes a labels.csv. The even subjects are the test split.
"""

import csv
import sys
from itertools import groupby
from pathlib import Path
from zipfile import ZipFile

NO_ACTION = "0"


def label_rows(path: Path) -> list[list[object]]:
    """Return a row of labels.csv for each run of frames that have one action in the last column."""
    subject = int(path.stem.partition("_")[2])
    split = "train" if subject % 2 else "test"
    frame_labels = [line.rpartition(";")[2] for line in path.read_text().splitlines()[1:] if line]

    rows: list[list[object]] = []
    start = 0
    for label, frames in groupby(frame_labels):
        end = start + len(list(frames))
        if label != NO_ACTION:
            rows.append([path.name, label, subject, split, start, end])
        start = end
    return rows


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    with ZipFile(sys.argv[1]) as archive:
        archive.extractall(folder)

    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "subject", "split", "start", "end"])
        for path in sorted(folder.glob("Seq*.csv")):
            writer.writerows(label_rows(path))
