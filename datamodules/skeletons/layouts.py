"""The joints that trackers give, and the way from one tracker's order to another's."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, get_args

from datamodules.errors import InputError, some

KinectName = Literal["kinect_v1", "kinect_v2", "utd", "msr", "azure_kinect"]
PictureName = Literal["mediapipe_pose", "mediapipe_hand", "coco", "openpose_18", "openpose_25"]
"""The layouts of trackers that find joints in a picture, where y points down."""
LayoutName = Literal[KinectName, PictureName]
Layout = LayoutName | int | list[str]
"""A known order of joints, just how many there are, or their names."""
NameKey = tuple[str, ...]
"""A joint's name, in the form in which names are compared."""

WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+")  # in any case style
ARM, LEG = ("shoulder", "elbow", "wrist", "hand"), ("hip", "knee", "ankle", "foot")
SIDES = ("left", "right")
SAME_JOINTS = "Use the same pose tool for training and for every other recording"
RIGHT_FIRST = ("right", "left")
OTHER_SIDE = {"left": "right", "right": "left"}
SIDE_INITIALS = {"l": "left", "r": "right"}
FINGERS = {"thumb": ("cmc", "mcp", "ip", "tip")} | dict.fromkeys(
    ("index finger", "middle finger", "ring finger", "pinky"), ("mcp", "pip", "dip", "tip")
)


def _by_side(parts: tuple[str, ...], sides: tuple[str, ...] = SIDES) -> list[str]:
    """Return the names of all the `parts` on one side, and then on the other."""
    return [f"{side} {part}" for side in sides for part in parts]


def _by_part(*parts: str, sides: tuple[str, ...] = SIDES) -> list[str]:
    """Return the names of each part on both sides, one part after another."""
    return [f"{side} {part}" for part in parts for side in sides]


LIMBS = [*_by_side(ARM), *_by_side(LEG)]
_OPENPOSE_TOP = ["nose", "neck", *_by_side(ARM[:3], RIGHT_FIRST)]
_OPENPOSE_REST = [*_by_side(LEG[:3], RIGHT_FIRST), *_by_part("eye", "ear", sides=RIGHT_FIRST)]
JOINTS: dict[LayoutName, list[str]] = {
    "kinect_v1": ["pelvis", "spine", "chest", "head", *LIMBS],
    "kinect_v2": ["pelvis", "spine", "neck", "head", *LIMBS, "chest", *_by_side(("tip", "thumb"))],
    "utd": ["head", "chest", "spine", "pelvis", *LIMBS],
    "msr": [
        *_by_part("shoulder"),
        *("chest", "spine"),
        *_by_part("hip"),
        "pelvis",
        *_by_part(*ARM[1:], *LEG[1:]),
        "head",
    ],
    "azure_kinect": [
        *("pelvis", "spine", "chest", "neck"),
        *_by_side(("clavicle", *ARM, "tip", "thumb")),
        *_by_side(LEG),
        *("head", "nose"),
        *_by_side(("eye", "ear")),
    ],
    "mediapipe_pose": [
        "nose",
        *_by_side(("eye inner", "eye", "eye outer")),
        *_by_part("ear", "mouth", *ARM[:3], "pinky", "index", "thumb"),
        *_by_part(*LEG[:3], "heel", "foot index"),
    ],
    "mediapipe_hand": ["wrist", *(f"{f} {part}" for f, parts in FINGERS.items() for part in parts)],
    "coco": ["nose", *_by_part("eye", "ear", *ARM[:3], *LEG[:3])],
    "openpose_18": [*_OPENPOSE_TOP, *_OPENPOSE_REST],
    "openpose_25": [
        *_OPENPOSE_TOP,
        "pelvis",
        *_OPENPOSE_REST,
        *_by_side(("big toe", "small toe", "heel")),
    ],
}

# Each joint of a chain is connected to the next one that a layout has.
KINECT_CHAINS = [
    ["pelvis", "spine", "chest", "neck", "head", "nose"],
    *(["head", *_by_side(("eye", "ear"), (side,))] for side in SIDES),
    *(["chest", *_by_side(("clavicle", *ARM, "tip"), (side,))] for side in SIDES),
    *(_by_side(("hand", "thumb"), (side,)) for side in SIDES),
    *(["pelvis", *_by_side(LEG, (side,))] for side in SIDES),
]
PICTURE_CHAINS = [
    ["neck", "nose"],
    ["left shoulder", "neck", "right shoulder"],
    ["left hip", "pelvis", "right hip"],
    *(["nose", *_by_side(("eye", "ear"), (side,))] for side in SIDES),
    *(_by_side((*ARM[:3], "index"), (side,)) for side in SIDES),
    *(_by_side(("shoulder", *LEG[:3], "heel", "foot index", "big toe"), (side,)) for side in SIDES),
    *(["wrist", *(f"{finger} {part}" for part in parts)] for finger, parts in FINGERS.items()),
]

# The neighbour that takes the place of a joint which a layout lacks.
STAND_INS = {"neck": "chest"} | {
    f"{side} {part}": f"{side} hand" for side in SIDES for part in ("tip", "thumb")
}
# What the trackers' own software calls some joints.
ALIASES = {"hip center": "pelvis", "spine base": "pelvis", "mid hip": "pelvis"}
ALIASES |= {"spine mid": "spine", "shoulder center": "chest", "spine shoulder": "chest"}
ALIASES |= {"spine navel": "spine", "navel": "spine", "spine chest": "chest"}
ALIASES |= {f"{side} {tip}": f"{side} tip" for side in SIDES for tip in ("hand tip", "handtip")}


def names_of(layout: Layout) -> list[str] | None:
    """Return the names of a layout's joints, or None if it only counts them."""
    if isinstance(layout, int):
        return None
    return JOINTS[layout] if isinstance(layout, str) else layout


def joint_count(layout: Layout) -> int:
    """Return the number of joints in a layout."""
    return layout if isinstance(layout, int) else len(names_of(layout) or ())


def is_kinect(layout: Layout) -> bool:
    """Return whether a layout is one of the orders of a Kinect's joints."""
    return layout in get_args(KinectName)


def is_pictured(layout: Layout) -> bool:
    """Return whether a layout is that of a tracker which finds joints in a picture."""
    return layout in get_args(PictureName)


def has_y_down(layout: Layout) -> bool:
    """Return whether y points down in what a layout's tracker writes."""
    return is_pictured(layout) or layout == "azure_kinect"


def recognised(layout: Layout) -> Layout:
    """Return the known layout that has just these joints' names, or else `layout` itself."""
    if isinstance(layout, list):
        for name, joints in JOINTS.items():
            if sorted(map(_key, joints)) == sorted(map(_key, layout)):
                return name
    return layout


def joint_indices(layout: Layout, names: Sequence[str]) -> list[int]:
    """Return the indices of the joints that have any of these `names`, in any spelling."""
    keys = set(map(_key, names))
    return [index for index, name in enumerate(names_of(layout) or ()) if _key(name) in keys]


def mapping(source: Layout, target: Layout) -> list[int]:
    """Return each target joint's index in `source`. A neighbour stands in for a missing one.

    Joints without names are taken to be in the right order. So are joints with names of their own
    that are said to be a known layout's, unless those names contradict it.

    Raises:
        InputError: If `source` lacks joints, or has another number of them.
    """
    wanted = names_of(target)
    if isinstance(source, list) and isinstance(target, list):
        # Names that are spelled alike need no aliases, which may join two of a custom layout.
        held, asked = _without_subject(source), _without_subject(target)
        if len(set(held)) == len(held) and set(asked) <= set(held):
            return [held.index(name) for name in asked]

    if wanted and names_of(source):
        indices = _indices_by_key(source)
        found = [
            indices.get(_key(name), indices.get(_key(STAND_INS.get(name, name)))) for name in wanted
        ]
        lacking = [name for name, index in zip(wanted, found, strict=True) if index is None]
        if not lacking:
            return [index for index in found if index is not None]

        is_claimed = isinstance(source, list) and isinstance(target, str)
        if not is_claimed or _contradicts_order(indices, wanted):
            raise InputError(
                f"it lacks these joints of the model's layout: {some(lacking)}. {SAME_JOINTS}"
            )

    count, needed = joint_count(source), joint_count(target)
    if count != needed:
        raise InputError(
            f"it has {count} joints, and the model's layout has {needed}. {SAME_JOINTS}"
        )
    return list(range(count))


def bones(layout: Layout) -> list[tuple[int, int]]:
    """Return the pairs of joints that are connected, as far as their names tell."""
    indices = _indices_by_key(layout)
    has_picture_joints = _key("nose") in indices or _key("wrist") in indices
    is_from_picture = has_picture_joints and not is_kinect(layout)
    pairs: list[tuple[int, int]] = []
    for chain in PICTURE_CHAINS if is_from_picture else KINECT_CHAINS:
        pairs += pairwise(indices[key] for key in map(_key, chain) if key in indices)
    return pairs


def right_arm(layout: Layout) -> list[int]:
    """Return the indices of the joints from the right elbow outwards."""
    parts = (*ARM[1:], "tip", "thumb", "index", "pinky")
    arm = joint_indices(layout, _by_side(parts, ("right",)))
    if not arm:
        raise InputError("only a named --data.dataset.layout says which joints are the arm")
    return arm


def opposites_by_name(layout: Layout) -> list[int]:
    """Return for each joint the one that has its name but for left and right, or else itself."""
    indices, opposites = _indices_by_key(layout), list(range(joint_count(layout)))
    for key, index in indices.items():
        # The side sorts among the words. The numbers that follow them keep their order.
        words = len(key) - sum(word.isdecimal() for word in key) // 2
        mirrored = sorted(OTHER_SIDE.get(word, word) for word in key[:words])
        opposites[index] = indices.get((*mirrored, *key[words:]), index)
    return opposites


def _indices_by_key(layout: Layout) -> dict[NameKey, int]:
    return {_key(name): index for index, name in enumerate(names_of(layout) or ())}


def _without_subject(names: list[str]) -> list[str]:
    """Return markers' names without the subject that they all begin with, as in Anna:LASI."""
    subjects, _, markers = zip(*(name.rpartition(":") for name in names), strict=True)
    return list(markers) if len(set(subjects)) == 1 else names


def _contradicts_order(indices: dict[NameKey, int], wanted: Sequence[str]) -> bool:
    """Return whether the words of a `wanted` name occur only in joints at other indices."""
    for wanted_index, name in enumerate(wanted):
        alike = [index for key, index in indices.items() if set(_key(name)) <= set(key)]
        if alike and wanted_index not in alike:
            return True
    return False


def _words(name: str) -> NameKey:
    """Return the words and numbers of a name, sorted and in lower case."""
    words = [word.casefold() for word in WORD.findall(name)]
    return tuple(sorted(SIDE_INITIALS.get(word, word) for word in words))


_ALIASES = {_words(alias): _words(name) for alias, name in ALIASES.items()}


@cache
def _key(name: str) -> NameKey:
    """Return what ShoulderLeft, LShoulder and left_shoulder share. Numbers keep their order."""
    words = _words(name)
    return _ALIASES.get(words, words) + tuple(re.findall(r"\d+", name))
