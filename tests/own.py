"""A user's own recordings, written without any of the project's code."""

import numpy as np
from PIL import Image
from recordings import clouds_of, moving_block

CLASSES = {"right": 1, "Left": 2}


def depth_of(action=1, subject=1, trial=1, frames=6):
    """In millimetres, 2 m away."""
    return moving_block(action, subject, trial, frames) * 4


def joints_of(action=1, subject=1, trial=1, frames=16, joints=5):
    """(frames, joints, 3) in metres: a pole whose top sways to one side."""
    rng = np.random.default_rng([action, subject, trial])
    xyz = np.zeros((frames, joints, 3)) + rng.normal([0, 0, 2.5], 0.01, (frames, joints, 3))
    xyz[:, :, 1] += np.linspace(-0.8, 0.8, joints)
    xyz[:, -1, 0] += np.linspace(0, 0.5 * (-1) ** action, frames)
    return xyz.astype(np.float32)


def write_pngs(folder, depth, name="frame{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(depth):
        Image.fromarray(frame).save(folder / name.format(number), compress_level=1)
    return folder


def ply(cloud, encoding="binary_little_endian"):
    header = f"ply\nformat {encoding} 1.0\ncomment made by a test\nelement vertex {len(cloud)}\n"
    header += "".join(f"property float {name}\n" for name in (*"xyz", "intensity")) + "end_header\n"
    return header.encode() + _rows(cloud, encoding == "ascii", ">" if "big" in encoding else "<")


def pcd(cloud, encoding="binary"):
    header = "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z intensity\nSIZE 4 4 4 4\nTYPE F F F F\n"
    header += f"COUNT 1 1 1 1\nWIDTH {len(cloud)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
    header += f"POINTS {len(cloud)}\nDATA {encoding}\n"
    return header.encode() + _rows(cloud, encoding == "ascii", "<")


def _rows(cloud, as_text, order):
    rows = np.pad(cloud, [(0, 0), (0, 1)], constant_values=7).astype(f"{order}f4")
    return (
        "".join(" ".join(map(str, r)) + "\n" for r in rows).encode() if as_text else rows.tobytes()
    )


def write_clouds(folder, clouds, suffix=".ply", encode=ply):
    folder.mkdir(parents=True, exist_ok=True)
    for number, cloud in enumerate(clouds):
        (folder / f"{number}{suffix}").write_bytes(encode(cloud))
    return folder


def write_table(path, xyz):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = ",".join(f"joint{joint}_{axis}" for joint in range(xyz.shape[1]) for axis in "xyz")
    np.savetxt(path, xyz.reshape(len(xyz), -1), "%.9g", ",", header=header, comments="")
    return path


def write_one(kind, path, *numbers):
    if kind == "depth":
        return write_pngs(path, depth_of(*numbers))
    if kind == "points":  # in metres, with z up
        turned = [
            cloud[:, [0, 2, 1]] * (1, 1, -1) / 1000 for cloud in clouds_of(depth_of(*numbers))
        ]
        return write_clouds(path, turned)
    return write_table(path.with_suffix(".csv"), joints_of(*numbers))


def write_own(root, kind):
    """Four training recordings, two test ones and one without a label."""
    for label, action in CLASSES.items():
        for subject, split in enumerate(("train", "train", "test"), 1):
            write_one(kind, root / split / label / f"take{subject}", action, subject)
    write_one(kind, root / "unlabelled/street", 1, 9)
    return root
