"""`motion-pde prepare`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from typing import get_args

from datamodules.point_clouds import PointCloudData, Split
from lightning_app.configuration import read_layer, resolve


def run(options: Namespace, flags: Sequence[str]) -> int:
    config = resolve([read_layer(name) for name in options.config], flags)
    data = PointCloudData(config.data)
    cache, left_out = data.catalogue.cache.path, data.catalogue.left_out
    splits = [split for split in get_args(Split) if config.data.subjects(split)]
    counts = {split: len(data.recordings(split)) for split in splits}
    if options.json:
        files = [{"path": file.path, "reason": file.reason} for file in left_out]
        print(json.dumps({"train": 0, "test": 0, **counts, "left_out": files, "cache": str(cache)}))
    else:
        dataset = config.data.dataset
        print(f"{dataset.name}: {sum(counts.values())} of {dataset.recordings} recordings")
        for split, count in counts.items():
            print(f"  {split}: {count}, of subjects {config.data.subjects(split)}")
        print(f"  cache: {cache} ({cache.stat().st_size / 1e6:.0f} MB)")
        for file in left_out:
            if config.data.skip_bad_files or not file.bad:  # the error below lists the others
                print(f"  left out {file.path}: {file.reason}")
    data.check()
    return 0
