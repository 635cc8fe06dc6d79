"""MATLAB files with one (height, width, frames) array, as MSR Action3D and UTD-MHAD have them."""

from collections.abc import Collection
from typing import IO

import h5py
from scipy.io import loadmat, matlab, whosmat

from datamodules.description import Camera
from datamodules.errors import InputError
from datamodules.formats.limits import check_shape, depth_video
from datamodules.video import Video

NAMES = ("depth", "d_depth")


def read_mat(file: IO[bytes], size: int, camera: Camera) -> Video:
    if matlab.matfile_version(file)[0] == 2:  # version 7.3: HDF5, with the axes reversed
        with h5py.File(file, "r") as variables:
            array = variables[_depth_name(variables)]
            _check(array.shape[::-1], camera)
            depth = array[()].T
    else:
        variables = {name: (shape, kind) for name, shape, kind in whosmat(file)}
        name = _depth_name(variables)
        shape, kind = variables[name]
        if kind in ("cell", "struct", "sparse", "char", "object"):
            raise InputError(f"'{name}' is a {kind} array, not depth maps")
        _check(shape, camera)
        depth = loadmat(file, variable_names=[name])[name]
    return depth_video(depth.reshape(*depth.shape[:2], -1).transpose(2, 0, 1), camera)


def _depth_name(variables: Collection[str]) -> str:
    for name in NAMES:
        if name in variables:
            return name
    raise InputError(f"not depth maps: it holds {list(variables)}, not 'depth' or 'd_depth'")


def _check(shape: tuple[int, ...], camera: Camera) -> None:
    if len(shape) not in (2, 3):  # MATLAB drops the last axis of a single frame
        raise InputError(f"its depth has shape {shape}, not (height, width, frames)")
    height, width, frames = (*shape, 1)[:3]
    check_shape(frames, height, width, camera)
