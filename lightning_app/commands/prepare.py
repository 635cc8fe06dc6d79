"""`motion-pde prepare`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from typing import get_args

from datamodules.module import Split
from lightning_app.configuration import read_layer, resolve
from lightning_app.modalities import MODALITIES


def run(options: Namespace, flags: Sequence[str]) -> int:
    config = resolve([read_layer(name) for name in options.config], flags)
    data = MODALITIES[config.modality].data(config.data)
    cache, left_out = data.catalogue.cache.folder, data.catalogue.left_out
    splits = [split for split in get_args(Split) if split != "val" or config.data.val_subjects]
    counts = {split: len(data.recordings(split)) for split in splits}
    if options.json:
        files = [{"path": file.path, "reason": file.reason} for file in left_out]
        print(json.dumps({**counts, "left_out": files, "cache": str(cache)}))
    else:
        dataset = config.data.dataset
        whole = f" of {dataset.recordings}" if dataset.recordings else ""
        print(f"{dataset.name}: {sum(counts.values())}{whole} recordings")
        for split, count in counts.items():
            subjects = sorted({recording.subject for recording in data.recordings(split)} - {0})
            named = f", of subjects {subjects}" if 0 < len(subjects) <= 20 else ""
            print(f"  {split}: {count}{named}")
        size = sum(shard.stat().st_size for shard in data.catalogue.shards)
        print(f"  cache: {cache} ({size / 1e6:,.0f} MB)")
        for file in left_out:
            if config.data.skip_bad_files or not file.bad:  # the error below lists the others
                print(f"  left out {file.path}: {file.reason}")
    data.check()
    return 0
