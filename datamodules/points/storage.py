"""Depth recordings on their way into the cache, and out of it."""

from functools import partial
from pathlib import Path

from datamodules.cache.plan import Content, Job, Plan
from datamodules.cache.shards import Reader
from datamodules.catalogue import Recording
from datamodules.description import Camera, Description
from datamodules.formats.depth import READERS, read_video
from datamodules.points.video import DepthVideo, PointVideo, Video
from datamodules.sources import Source, list_sources


def plan_depth(dataset: Description, camera: Camera, folders: bool, root: Path) -> Plan:
    def is_recording(source: Source) -> bool:
        readable = folders if source.is_folder else source.suffix in READERS
        return readable and bool(dataset.match(source.stem))

    listed, broken = list_sources(root, READERS, is_recording)
    sources = [*filter(is_recording, listed)]
    jobs = [
        Job(source.name, identity, partial(_convert, source, camera), sources=[source])
        for source in sources
        if (identity := dataset.identify(source.stem))
    ]
    return Plan(sources, jobs, broken_zips=broken)


def open_video(cache: Reader, camera: Camera, recording: Recording) -> Video:
    """Its frames are read when they are asked for."""
    values = cache.open(recording.position)
    if values.ndim == 2:
        return PointVideo(values, values.attrs["counts"])
    return DepthVideo(values, values.attrs["counts"], values.attrs["corner"], camera)


def _convert(source: Source, camera: Camera) -> Content:
    video = read_video(source, camera)
    corner = {"corner": video.corner} if isinstance(video, DepthVideo) else {}
    return Content(len(video.counts), video.values, {"counts": video.counts, **corner})
