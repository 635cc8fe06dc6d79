"""Writes UTD-MHAD's skeletons as a user's own folders, to measure learning from few labels.

`python benchmarks/few_labels.py UTD_FOLDER OUT` writes, for the seeds 0 to 2:

- `OUT/uneven-K-SEED`: 20 classes with K labels each. They keep all, a half, a quarter or a tenth of
  their other training recordings, unlabelled, and the 7 other actions are among those too.
- `OUT/before`: 24 classes with all their labels.
- `OUT/added-SEED`: those, and three training recordings of one more class.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

SHARES = (1, 0.5, 0.25, 0.1)
ACTIONS = range(1, 28)
KNOWN = 20
ADDED = (5, 14, 23)  # the action that each seed adds


def write(folder: Path, source: Path, labelled: list[Path], unlabelled: list[Path]) -> None:
    """Copy the recordings. The even subjects are the test split."""
    folder.mkdir(parents=True)
    lines = ["path,label,subject,split"]
    for path in labelled + unlabelled:
        action, subject = numbers_of(path)
        label = f"action {action:02}" if path in labelled else ""
        lines.append(f"{path.name},{label},{subject},{'train' if subject % 2 else 'test'}")
        shutil.copy(source / path, folder)
    (folder / "labels.csv").write_text("\n".join(lines))


def numbers_of(path: Path) -> tuple[int, int]:
    """Return the action and the subject of a file such as a1_s2_t3_skeleton.mat."""
    action, subject, *_ = path.name.split("_")
    return int(action[1:]), int(subject[1:])


def main(source: Path, out: Path) -> None:
    train: dict[int, list[Path]] = {action: [] for action in ACTIONS}
    test: dict[int, list[Path]] = {action: [] for action in ACTIONS}
    for path in sorted(source.rglob("*_skeleton.mat")):
        action, subject = numbers_of(path)
        (train if subject % 2 else test)[action].append(path.relative_to(source))

    before = [path for a in ACTIONS if a not in ADDED for path in train[a] + test[a]]
    write(out / "before", source, before, [])

    for seed, added in enumerate(ADDED):
        rng = np.random.default_rng(seed)
        order = rng.permutation(ACTIONS).tolist()
        shuffled = {a: [train[a][i] for i in rng.permutation(len(train[a]))] for a in order}
        write(out / f"added-{seed}", source, before + shuffled[added][:3] + test[added], [])

        for count in (1, 3):
            labelled, unlabelled = [], [path for a in order[KNOWN:] for path in train[a]]
            for rank, action in enumerate(order[:KNOWN]):
                rest = shuffled[action][count:]
                labelled += shuffled[action][:count] + test[action]
                unlabelled += rest[: round(SHARES[rank % len(SHARES)] * len(rest))]
            write(out / f"uneven-{count}-{seed}", source, labelled, unlabelled)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
