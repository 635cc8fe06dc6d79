"""The joint orders of the Kinect data sets, and the way from one to another."""

from typing import Literal

LayoutName = Literal["kinect_v1", "kinect_v2", "utd", "msr"]

ARM, LEG = ("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot")
SIDES = ("left", "right")


def _named(parts: tuple[str, ...], sides: tuple[str, ...] = SIDES) -> list[str]:
    return [f"{side} {part}" for side in sides for part in parts]


def _paired(*parts: str) -> list[str]:
    return [f"{side} {part}" for part in parts for side in SIDES]


LIMBS = [*_named(ARM), *_named(LEG)]
JOINTS: dict[LayoutName, list[str]] = {
    "kinect_v1": ["pelvis", "spine", "chest", "head", *LIMBS],
    "kinect_v2": ["pelvis", "spine", "neck", "head", *LIMBS, "chest", *_named(("tip", "thumb"))],
    "utd": ["head", "chest", "spine", "pelvis", *LIMBS],
    "msr": [
        *_paired("shoulder"),
        *("chest", "spine"),
        *_paired("hip"),
        "pelvis",
        *_paired(*ARM[1:], *LEG[1:]),
        "head",
    ],
}
CHAINS = [
    ["pelvis", "spine", "chest", "neck", "head"],
    *(["chest", *_named((*ARM, "tip"), (side,))] for side in SIDES),
    *(_named(("hand", "thumb"), (side,)) for side in SIDES),
    *(["pelvis", *_named(LEG, (side,))] for side in SIDES),
]
STAND_INS = {"neck": "chest"} | {
    f"{side} {part}": f"{side} hand" for side in SIDES for part in ("tip", "thumb")
}


def mapping(source: LayoutName, target: LayoutName) -> list[int]:
    """Each target joint's place in `source`. A neighbour stands in for one that is not there."""
    joints = JOINTS[source]
    return [joints.index(name if name in joints else STAND_INS[name]) for name in JOINTS[target]]


def bones(layout: LayoutName) -> list[tuple[int, int]]:
    """The pairs of joints that are connected, each from the body's centre outwards."""
    joints = JOINTS[layout]
    chains = [[joints.index(name) for name in chain if name in joints] for chain in CHAINS]
    return [(chain[i], chain[i + 1]) for chain in chains for i in range(len(chain) - 1)]


def right_arm(layout: LayoutName) -> list[int]:
    """The joints from the right elbow outwards."""
    names = _named((*ARM[1:], "tip", "thumb"), ("right",))
    return [place for place, name in enumerate(JOINTS[layout]) if name in names]
