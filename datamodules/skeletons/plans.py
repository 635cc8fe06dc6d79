"""Deciding what a root holds: raw recordings, PKU-MMD's long videos, or one packed data set."""

from functools import partial
from pathlib import Path

from datamodules.cache.plan import Job, Plan, fail
from datamodules.description import ProtocolName
from datamodules.errors import NothingRecorded
from datamodules.formats.opening import naming, opened
from datamodules.formats.skeleton import READERS
from datamodules.skeletons.conversion import file_content
from datamodules.skeletons.description import SkeletonDescription
from datamodules.skeletons.long_videos import plan_long_videos
from datamodules.skeletons.packed import SUFFIXES, plan_packed
from datamodules.sources import Source, file_source, list_sources

IGNORE_LIST = "samples_with_missing_skeletons"


def plan_skeletons(dataset: SkeletonDescription, protocol: ProtocolName, root: Path) -> Plan:
    """Raw files are preferred to packed ones."""
    suffixes = [*READERS, *dataset.readers]

    def is_raw(source: Source) -> bool:
        return source.suffix in suffixes and bool(dataset.match(source.stem))

    if root.is_file() and root.suffix.lower() in SUFFIXES:
        beside = [file_source(root.parent, path.name) for path in sorted(root.parent.iterdir())]
        return plan_packed(dataset, protocol, beside, root.name)
    sources, broken = list_sources(root, [*suffixes, *SUFFIXES], is_raw)
    raw = [*filter(is_raw, sources)]
    if not raw:
        plan = plan_packed(dataset, protocol, sources)
    elif dataset.long_videos:
        plan = plan_long_videos(dataset, protocol, raw, sources)
    else:
        plan = _plan_raw(dataset, raw, sources)
    return plan._replace(broken_zips=broken)


def _plan_raw(dataset: SkeletonDescription, raw: list[Source], sources: list[Source]) -> Plan:
    lists = [s for s in sources if s.stem.endswith(IGNORE_LIST) and not s.stem.startswith(".")]
    ignored = {name: source for source in lists for name in _listed(source)}
    jobs = []
    for source in raw:
        identity = dataset.identify(source.stem)
        assert identity is not None
        if listing := ignored.get(source.stem.upper()):
            refusal = partial(fail, NothingRecorded(f"it is listed in {listing.name}"))
            jobs.append(Job(source.name, identity, refusal))
        else:
            convert = partial(file_content, source, dataset)
            jobs.append(Job(source.name, identity, convert, sources=[source]))
    return Plan([*raw, *lists], jobs)


def _listed(source: Source) -> list[str]:
    with naming(source), opened(source, [".txt"]) as file:
        return file.read().decode("utf-8-sig").upper().split()
