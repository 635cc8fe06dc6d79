"""The joint orders of the Kinect data sets, and the way from one to another."""

from typing import Literal

from datamodules.errors import InputError

LayoutName = Literal["kinect_v1", "kinect_v2", "utd", "msr"]
Layout = LayoutName | int
"""A known order of joints, or just how many there are."""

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


def joint_count(layout: Layout) -> int:
    return layout if isinstance(layout, int) else len(JOINTS[layout])


def mapping(source: Layout, target: Layout) -> list[int]:
    """Each target joint's place in `source`. A neighbour stands in for one that is not there.

    Joints without names are taken to be in the right order.
    """
    if isinstance(source, int) or isinstance(target, int):
        if (given := joint_count(source)) != (wanted := joint_count(target)):
            raise InputError(f"it has {given} joints, and the model's layout has {wanted}")
        return [*range(given)]
    joints = JOINTS[source]
    return [joints.index(name if name in joints else STAND_INS[name]) for name in JOINTS[target]]


def bones(layout: LayoutName) -> list[tuple[int, int]]:
    """The pairs of joints that are connected, each from the body's centre outwards."""
    joints = JOINTS[layout]
    chains = [[joints.index(name) for name in chain if name in joints] for chain in CHAINS]
    return [(chain[i], chain[i + 1]) for chain in chains for i in range(len(chain) - 1)]


def right_arm(layout: Layout) -> list[int]:
    """The joints from the right elbow outwards."""
    if isinstance(layout, int):
        raise InputError("only a named --data.dataset.layout says which joints are the arm")
    names = _named((*ARM[1:], "tip", "thumb"), ("right",))
    return [place for place, name in enumerate(JOINTS[layout]) if name in names]
