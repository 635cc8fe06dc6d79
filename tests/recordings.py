"""Small recordings, written in the true raw formats without any of the project's own code."""

import struct

import h5py
import numpy as np
from PIL import Image
from scipy.io import savemat

WIDTH, HEIGHT, FOCAL = 320, 240, 280


def moving_block(action=1, subject=1, trial=1, frames=10):
    """Depth maps (frames, 240, 320): a still block, and one that goes right (1), left (2) or up."""
    rng = np.random.default_rng([action, subject, trial])
    depth = np.zeros((frames, HEIGHT, WIDTH), np.uint16)
    for t, frame in enumerate(depth):
        way = t / max(frames - 1, 1)
        across, up = {1: (way, 0), 2: (1 - way, 0)}.get(action, (0.5, way))
        top, left = round(100 - 30 * up), round(130 + 50 * across)
        frame[115:140, 150:170] = rng.integers(500, 504, (25, 20))
        frame[top : top + 12, left : left + 12] = rng.integers(480, 484, (12, 12))
    return depth


def clouds_of(depth):
    """Each frame's points (n, 3), by the pinhole model."""
    clouds = []
    for frame in depth:
        v, u = np.nonzero(frame)
        z = frame[v, u].astype(float)
        clouds.append(np.stack([(u - WIDTH / 2) * z / FOCAL, (v - HEIGHT / 2) * z / FOCAL, z], 1))
    return clouds


def ragged(clouds):
    array = np.empty(len(clouds), object)
    for i, cloud in enumerate(clouds):
        array[i] = cloud
    return array


def write(path, depth):
    """Save depth maps in the format that the suffix of `path` names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".bin":
        frames, height, width = depth.shape
        path.write_bytes(struct.pack("<3i", frames, width, height) + depth.astype("<i4").tobytes())
    elif path.suffix.lower() == ".mat":
        key = "d_depth" if path.stem.endswith("_depth") else "depth"
        savemat(path, {key: depth.transpose(1, 2, 0)}, do_compression=True)
    else:
        np.savez_compressed(path, point_clouds=ragged(clouds_of(depth)))
    return path


def write_matlab_73(path, name, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file[name] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def write_msr(root, suffix=".mat", actions=(1, 2, 3), subjects=(1, 2, 3, 6, 7)):
    """One trial of each action by each subject, from 3 to 13 frames long."""
    for action in actions:
        for subject in subjects:
            depth = moving_block(action, subject, frames=3 if subject == 7 else 7 + subject)
            write(root / f"a{action:02}_s{subject:02}_e01_sdepth{suffix}", depth)
    return root


def write_ntu(folder, frames=6):
    """A folder of masked depth maps, whose content depends on its name. Returns the maps."""
    numbers = (int(folder.name[at : at + 3]) for at in (17, 9, 5))
    depth = np.pad(moving_block(*numbers, frames) * 6, [(0, 0), (92, 92), (96, 96)])
    folder.mkdir(parents=True)
    for number, frame in enumerate(depth, 1):
        Image.fromarray(frame).save(folder / f"MDepth-{number:08}.png", compress_level=1)
    return depth
