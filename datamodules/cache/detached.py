"""Using a cache whose raw files are not there, such as a copy on a node's own disk."""

import logging
from pathlib import Path
from typing import NoReturn

from datamodules.cache.index import Index, index_name, read_index
from datamodules.cache.shards import Shards
from datamodules.description import Description, ProtocolName
from datamodules.errors import InputError

log = logging.getLogger(__name__)


def detached_index(
    folder: Path, dataset: Description, protocol: ProtocolName, root: Path, any_root: bool
) -> Index | None:
    """The index that was made from `root` or, if `any_root` will do, the only one there is."""

    def made_from(place: Path | None) -> list[Path]:
        names = (index_name(dataset, split, place) for split in (None, protocol))
        return [path for name in names for path in sorted(folder.glob(name))]

    paths = made_from(root)[:1] or (made_from(None) if any_root else [])
    indexes = [read_index(path) or _refuse(path) for path in paths]
    if not indexes:
        return None
    if len(indexes) > 1:
        roots = " and ".join(index.root for index in indexes)
        raise InputError(f"{folder} holds {dataset.name} from {roots}. Pass one as --data.root")
    for name in Shards(folder).damaged(indexes[0].shards):
        _refuse(folder / name)
    log.info("No raw files are at %s. Using the cache made from %s.", root, indexes[0].root)
    return indexes[0]


def _refuse(path: Path) -> NoReturn:
    raise InputError(f"{path} is damaged or missing. Copy the cache again, or pass --data.root")
