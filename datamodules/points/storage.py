"""Depth recordings on their way into the cache, and out of it."""

from functools import partial
from pathlib import Path

import numpy as np

from datamodules.cache.plan import Content, Job, Plan
from datamodules.cache.shards import Reader
from datamodules.catalogue import Recording
from datamodules.formats.depth import READERS, read_video
from datamodules.points.description import DepthDescription
from datamodules.points.sensor import Camera
from datamodules.points.video import DepthVideo, PointVideo, Video
from datamodules.sources import Source, list_sources


def plan_depth(dataset: DepthDescription, root: Path) -> Plan:
    suffixes = [*READERS, *dataset.readers]

    def is_recording(source: Source) -> bool:
        readable = dataset.frame_folders if source.is_folder else source.suffix in suffixes
        return readable and bool(dataset.match(source.stem))

    listed, broken = list_sources(root, suffixes, is_recording)
    sources = [*filter(is_recording, listed)]
    jobs = [
        Job(source.name, identity, partial(convert, source, dataset), sources=[source])
        for source in sources
        if (identity := dataset.identify(source.stem))
    ]
    return Plan(sources, jobs, broken_zips=broken)


def convert(source: Source, dataset: DepthDescription) -> Content:
    video = read_video(source, dataset, dataset.own_readers())
    attributes = {"counts": video.counts}
    if isinstance(video, DepthVideo):
        attributes["corner"] = video.corner
        if not (dataset.camera.width and dataset.camera.height):
            attributes["size"] = np.array(video.camera[:2])
    return Content(len(video.counts), video.values, attributes)


def open_video(cache: Reader, camera: Camera, recording: Recording) -> Video:
    """Its frames are read when they are asked for."""
    values = cache.open(recording.position)
    if values.ndim == 2:
        return PointVideo(values, values.attrs["counts"])
    size = (camera.width, camera.height) if camera.width and camera.height else values.attrs["size"]
    return DepthVideo(values, values.attrs["counts"], values.attrs["corner"], camera.fitted(*size))
