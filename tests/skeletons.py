"""Small skeleton recordings, written in the true raw formats without the project's own code."""

import pickle

import numpy as np
from scipy.io import savemat

# A standing person in Kinect v2 order, as x and y in metres. Their right is at +x.
TRUNK = [(0, 0), (0, 0.3), (0, 0.6), (0, 0.75)]
ARM, LEG = [(0.18, 0.5), (0.22, 0.25), (0.24, 0), (0.24, -0.08)], [(0.08, -0.05), (0.1, -0.45)]
LEG += [(0.1, -0.85), (0.12, -0.9)]
FINGERS = [(0.24, -0.15), (0.2, -0.1)]


def mirrored(points):
    return [(-x, y) for x, y in points]


POSE = np.array(
    [*TRUNK, *mirrored(ARM), *ARM, *mirrored(LEG), *LEG, (0, 0.52), *mirrored(FINGERS), *FINGERS]
)
# The Kinect v2 joint, from 1, in each place of the other layouts.
V1 = np.array([1, 2, 21, 4, *range(5, 21)]) - 1
UTD = np.array([4, 21, 2, 1, *range(5, 21)]) - 1
MSR = np.array([5, 9, 21, 2, 13, 17, 1, 6, 10, 7, 11, 8, 12, 14, 18, 15, 19, 16, 20, 4]) - 1


def person(action=1, subject=1, frames=20, x=0.0):
    """(frames, 25, 3): the right arm (1), the left arm (2) or the right leg (3) comes forward."""
    rng = np.random.default_rng([action, subject])
    body = np.tile(np.c_[POSE + np.array([x, 0]), np.full(25, 3.0)], (frames, 1, 1))
    limb = {1: [9, 10, 11, 23, 24], 2: [5, 6, 7, 21, 22]}.get(action, [17, 18, 19])
    body[:, limb, 2] -= np.linspace(0, 0.5, frames)[:, None]
    return (body + rng.normal(0, 0.004, body.shape)).round(4).astype(np.float32)


def chair(frames=20):
    """What a Kinect makes of furniture: low, wide and trembling a great deal."""
    rng = np.random.default_rng(0)
    return np.c_[POSE * (2.5, 0.4) + (1.5, -0.5), np.full(25, 3.5)] + rng.normal(
        0, 0.1, (frames, 25, 3)
    )


def ntu_text(frames):
    """`frames` holds a dict from id to (25, 3) for each frame."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for number, joints in bodies.items():
            # Neighbouring ids of this size are one and the same float.
            lines += [f"{72057594037931100 + number} 0 1 1 1 1 0 0.02 0.05 2", "25"]
            lines += [f"{x} {y} {z} 277.4 191.8 NaN NaN 0.2 0.05 0.9 0.1 2" for x, y, z in joints]
    return "\r\n".join(lines) + "\r\n"


def write(path, *people):
    """Save people (frames, 25, 3) in the format that the suffix of `path` names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".skeleton":
        path.write_bytes(ntu_text([dict(enumerate(f)) for f in zip(*people, strict=True)]).encode())
    elif path.suffix == ".mat":
        savemat(path, {"d_skel": people[0][:, UTD].transpose(1, 2, 0).astype(float)})
    else:
        joints = people[0][:, MSR].reshape(-1, 3)
        np.savetxt(path, np.c_[joints, np.ones(len(joints))], "%.8f", "  ", "\r\n")
    return path


def write_set(root, name, subjects=(1, 2, 3, 4, 5)):
    """Three actions by each subject, under a `name` such as `a{}_s{}_t1_skeleton.mat`."""
    for action in (1, 2, 3):
        for subject in subjects:
            write(root / name.format(action, subject), person(action, subject, 14 + subject))
    return root


def slots(people, frames=30):
    """(2, frames, 25, 3), padded with zeros."""
    padded = np.zeros((2, frames, 25, 3), np.float32)
    padded[: len(people), : len(people[0])] = people
    return padded


def write_ctr_gcn(path, train, test, save=np.savez):
    """`train` and `test` map a name such as S001C001P001R001A002 to people."""
    arrays = {}
    for side, recordings in (("train", train), ("test", test)):
        centred = [slots(np.array(people) - people[0][0, 1]) for people in recordings.values()]
        arrays[f"x_{side}"] = np.array(centred).swapaxes(1, 2).reshape(len(centred), -1, 150)
        arrays[f"y_{side}"] = np.eye(60)[[int(name[-3:]) - 1 for name in recordings]]
    path.parent.mkdir(parents=True, exist_ok=True)
    save(path, **arrays)
    return path


def write_st_gcn(folder, train, test):
    folder.mkdir(parents=True)
    for side, recordings in (("train", train), ("val", test)):
        data = np.array([slots(people) for people in recordings.values()])
        np.save(folder / f"{side}_data.npy", np.ascontiguousarray(data.transpose(0, 4, 2, 3, 1)))
        labels = [f"{n}.skeleton" for n in recordings], [int(n[-3:]) - 1 for n in recordings]
        (folder / f"{side}_label.pkl").write_bytes(pickle.dumps(labels))
    return folder


def write_pyskl(path, train, test, protocol=2):
    annotations = [
        {
            "frame_dir": name,
            "label": np.int64(name[-3:]) - 1,
            "total_frames": len(people[0]),
            "keypoint": np.array(people, np.float16),
        }
        for name, people in (train | test).items()
    ]
    content = {"split": {"xsub_train": [*train], "xsub_val": [*test]}, "annotations": annotations}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def write_pku(root, names=("0002-L", "0002-M", "0003-L")):
    """Each video: action 1 in frames 5 to 25, nobody, then two people in 30 to 50 as action 14."""
    for folder in ("Skeleton", "Label", "Split"):
        (root / folder).mkdir(parents=True)
    for number, name in enumerate(names):
        video = np.zeros((55, 2, 25, 3))
        video[5:25, 0] = person(1, number)
        video[30:50, 0], video[30:50, 1] = person(2, number), person(3, number, x=1)
        np.savetxt(root / f"Skeleton/{name}.txt", video.reshape(55, 150), "%.4f", newline=" \r\n")
        (root / f"Label/{name}.txt").write_bytes(b"1,5,25,2\r\n3,26,29,1\r\n14,30,50,2\r\n")
    for file, order in (("cross-subject.txt", (0, 1, 2)), ("cross-view.txt", (1, 0, 2))):
        a, b, c = (names[i] for i in order)
        lists = (f"{a}, {b}, ", f"{c}, ") if "subject" in file else (f"{a}, ", f"{b}, {c}, ")
        form = "Training videos: \n{0}\nValidataion videos: \n{1}\n"
        text = (form if "subject" in file else "Validation\n{1}\nTraining\n{0}").format(*lists)
        (root / "Split" / file).write_text(text)
    return root
