"""What the columns of a table of coordinates mean.

Three things can say so. In order of precedence they are the table's header
(`columns_from_header`), the setting `data.dataset.columns` (`columns_from_setting`), and the values
themselves where they leave no doubt (`columns_from_values`).
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from natsort import index_natsorted

from datamodules.errors import InputError

JOINT_VALUES = ("x", "y", "z", "score")
SETTING_WORDS = (*JOINT_VALUES, "skip", "frame", "time", "body", "joint", "label")

# A key column says which frame, body or joint a row belongs to. These patterns match the whole of
# its name, in lower case and without punctuation.
KEY_NAMES = {
    "frame": r"(n|no|num|video|camera|current)?(frame|frm)"
    r"(s|id|idx|index|n|no|nr|nb|num|number|count|counter|cnt|seq|name)?|(image|img)(id|idx|no)",
    "time": r"(?!.*(delta|diff|zone|taken|duration|inference|process|exposure|fps))"
    r"(t|time.*|.*timestamp.*|elapsed.*|(milli|micro|nano)?sec(s|onds?)?|millis|ms|epoch|stamp|.*time)"
    r"(s|sec|seconds|ms|us|ns|utc)?",
    "body": r"(body|person|people|player|user|skeleton|track|tracking|hand)(id|idx|index|no)?"
    r"|handedness",
    "joint": r"(landmark|joint|keypoint|marker|bodypart|lm|kp)s?"
    r"(id|idx|index|no|num|number|name|type)?",
    "label": r"(true|gt)?(label|class|action|activity|gesture|category|pose|posture|exercise|sign"
    r"|movement|motion|move|task|event|behaviou?r|technique|stroke|condition|phase|command"
    r"|annotation|target|groundtruth|gt)(label|class)?(s|es|id|idx|index|no|name|type|code)?",
    # The last two may identify a joint, a body or just the row. The rows' values decide.
    "name": "name",
    "id": "id|index",
}
# Such a column is the body's only if it tells the rows of a frame apart.
PERSON_NAME = re.compile(
    r"(subject|subj|participant|patient|individual|actor|performer|human|animal|instance|object|obj"
    r"|detection|tracker|side|who)(id|idx|index|no|nr|num|number|name)?|[pstu]id"
    r"|(body|person|player|user|track|hand)(nr|num|number|name|side|label|type)"
)
DATE_COLUMNS = re.compile(r"y(ear)? m(onth)? d(ay)? h(our)? m(in|inute)? s(ec|econd)?")
MAX_OTHER_COLUMNS = 16

# The patterns below are searched for within a column's name.
AXIS = re.compile(r"(?i:(?<![a-z])[xyz](?![a-z]))|(?<=[a-z])[XYZ](?![A-Za-z])")
SCORE = re.compile(
    r"(?i:visibility|confidence|likelihood|(tracking.?)?state|score"
    r"|(?<![a-z])(vis|conf|prob|[cpsv])(?![a-z]))"
)
NOT_A_POSITION = re.compile(  # a short form must begin a word, or a navel would be a velocity
    r"(?i:rotation|orient|quaternion|velocity|accel|(b?box|normal)(?![a-z])"
    r"|(?<![a-z])(rot|quat|vel|acc|ori|q(?![a-z])))|Rot|Quat|Vel|Acc"
)
FILLER = re.compile(  # words that give the kind or the unit of a value, and not its joint
    r"(?i:(?<![a-z])(pos|position|location|coords?|coordinates?|norm|normali[sz]ed|px)(?![a-z]))"
    r"|Pos(ition)?(?![a-z])|[(\[]\D*[)\]]"
)
PERSON_OR_SPACE = re.compile(
    r"(?i)(?<![a-z])(p|person|player|body|user|individual|subject)[ _]?\d+|world"
)
IN_PICTURE = re.compile("colou?r|depth|pixel|image|2d", re.IGNORECASE)
UNIT = re.compile(r"(?i)[(\[]\s*(mm|cm|m)\s*[)\]]")
METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0}
# Where a name is all in one letter case, as hipcenterx is, only these words show its parts.
RUN_TOGETHER = re.compile(
    r"left|right|center|spine|shoulder|tip|position|orientation|rotation|velocity"
    r"|(pos|rot|(?<!na)vel|acc|quat)(?=[xyz]$)"
)
MIN_FACE_MESH = 468  # the landmarks of MediaPipe's face
BOX_CORNER_OR_CENTRE = re.compile(r"(?i)[\d\W_]*(cent(er|re|roid)|min|max)?[\d\W_]*")

JointColumns = dict[str, int]
"""The column index of each of one joint's `JOINT_VALUES`. It has x and y at least."""

TitledJoints = dict[tuple[str, ...], JointColumns]
"""Joints by title. A title holds any group headings, the joint's name and its occurrence number."""


@dataclass
class Columns:
    """The meaning of a table's columns, which are counted from 0.

    Attributes:
        joints: The columns of each joint that a row holds.
        names: The joints' names, or None if they are only numbered.
        keys: The column of each of the `KEY_NAMES` that the table has.
        titles: The names of the columns that hold no coordinates, if there is a header.
        clock: The columns of the hour, the minute and the second, if the time is split into those.
        individuals: How many people a row holds. `joints` has all of one, and then of the next.
        unit: Metres in one unit of a coordinate, if the header says so.
        are_guessed: Whether neither a header nor a setting has said what the columns are.
    """

    joints: list[JointColumns]
    names: list[str] | None = None
    keys: dict[str, int] = field(default_factory=dict)
    titles: dict[int, str] = field(default_factory=dict)
    clock: slice | None = None
    individuals: int = 1
    unit: float | None = None
    are_guessed: bool = False


class ColumnsSetting(NamedTuple):
    """The words of a setting such as "time (x y z) label", split at its brackets."""

    before: list[str]
    repeated: list[str]
    after: list[str]


def parse_columns_setting(setting: str) -> ColumnsSetting:
    """Split the setting `data.dataset.columns` into its words.

    Raises:
        ValueError: A word is unknown, x or y is absent, or the brackets are not one filled pair.
    """
    parts = [re.findall(r"[^\s,]+", part) for part in re.split(r"[()]", setting)]
    words = [word for part in parts for word in part]
    for word in words:
        if word not in SETTING_WORDS:
            raise ValueError(f"columns has the word {word}. Use {', '.join(SETTING_WORDS)}")

    is_well_bracketed = re.fullmatch(r"[^()]*(\([^()]*\w[^()]*\)[^()]*)?", setting)
    if not is_well_bracketed or "x" not in words or "y" not in words:
        raise ValueError(
            'columns needs x and y, and at most one pair of brackets, as in "time (x y z)"'
        )
    if len(parts) == 1:
        return ColumnsSetting(before=words, repeated=[], after=[])
    return ColumnsSetting(*parts)


def columns_from_setting(setting: str, width: int) -> Columns:
    """Return the columns that `setting` describes. Its bracketed words repeat to fill `width`."""
    before, repeated, after = parse_columns_setting(setting)
    repeats = (width - len(before) - len(after)) // len(repeated) if repeated else 1
    words = before + repeated * repeats + after
    if repeats < 1 or len(words) != width:
        raise InputError(f'--data.dataset.columns "{setting}" does not fit its {width} columns')

    # The nth x goes with the nth y, whether the table is ordered by joint or by axis.
    joints: dict[int, JointColumns] = defaultdict(dict)
    seen: Counter[str] = Counter()
    for column, word in enumerate(words):
        if word in JOINT_VALUES:
            joints[seen[word]][word] = column
            seen[word] += 1
    if len({frozenset(joint) for joint in joints.values()}) > 1:
        raise InputError(
            f'--data.dataset.columns "{setting}" gives some joints other columns than the rest'
        )

    keys = {key: words.index(key) for key in KEY_NAMES if key in words}
    titles = {column: key for key, column in keys.items()}
    return Columns(list(joints.values()), keys=keys, titles=titles)


def columns_from_header(header: Sequence[Sequence[str]]) -> Columns | None:
    """Return the columns that the rows of a `header` name, or None if no row names two axes."""
    if header and not any(_count_axes(row) > 1 for row in header):
        header = [*header[:-1], _with_words_apart(header[-1])]
    axis_rows = [index for index, row in enumerate(header) if _count_axes(row) > 1]
    if not axis_rows:
        return None

    # Where the names repeat, as in x, y, z, x, y, z, the rows above them give the joints.
    names, clock = _without_date_columns(header[axis_rows[-1]])
    filled = [name for name in names if name]
    headings = []
    if len(set(filled)) < len(filled):
        headings = [_fill_headings(row) for row in header[: axis_rows[-1]]]

    keys = _key_columns(names)
    joints = _without_extras(_joint_columns(names, headings), has_row_per_joint="joint" in keys)
    _require_same_axes(joints, names)

    individuals = _by_individual(joints, headings)
    joint_names = _joint_names(individuals[0])
    order = without_face(joint_names)
    joint_names = [joint_names[index] for index in order]
    if are_numbered(joint_names):
        order = [order[index] for index in index_natsorted(joint_names)]
    else:
        _require_one_person(joint_names)

    by_individual = [list(individual.values()) for individual in individuals]
    unit = UNIT.search(names[by_individual[0][0]["x"]])
    return Columns(
        joints=[columns[index] for columns in by_individual for index in order],
        names=None if are_numbered(joint_names) else joint_names,
        keys=keys,
        titles=_titles(names, keys),
        clock=None if "time" in keys else clock,
        individuals=len(individuals),
        unit=METRES[unit[1].lower()] if unit else None,
    )


def columns_from_values(values: np.ndarray, joint_count: int) -> Columns:
    """Return the columns of a table that has neither a header nor a setting.

    Only plain triples of x, y and z are accepted, perhaps after a column of frames or times. They
    must match the expected number of joints, or look like those of a depth camera.

    Args:
        values: The table's first rows (rows, columns), with NaN for what is not a number.
        joint_count: The number of joints that is expected, or 0 if that is unknown.

    Raises:
        InputError: The values leave doubt. The message suggests a setting.
    """
    width = values.shape[1]
    has_counter = _is_counter(values[:, 0])
    candidates = {"(x y z)": values}
    if has_counter:
        candidates["skip (x y z)"] = values[:, 1:]

    for setting, coordinates in candidates.items():
        are_triples = coordinates.shape[1] % 3 == 0 and coordinates.shape[1] > 3
        if are_triples and (width == 3 * joint_count or _looks_like_depth(coordinates)):
            return replace(columns_from_setting(setting, width), are_guessed=True)

    if has_counter or np.isnan(values[:, 0]).all():
        suggestions = [f'"skip ({group})"' for group in _likely_groups(values[:, 1:])]
    else:
        suggestions = [f'"({group})"' for group in _likely_groups(values)]
    examples = " or ".join(suggestions[:2]) or '"(x y z) label"'
    raise InputError(
        f"nothing says what its {width} columns are. Add a header such as head_x, or describe "
        f"them, as in --data.dataset.columns {examples}"
    )


def are_numbered(names: Sequence[str]) -> bool:
    """Return whether joints' names differ only in their numbers, as kp1 and kp2 do."""
    return len({re.sub(r"[\d\W_]+", "", name.casefold()) for name in names}) == 1


def without_face(names: Sequence[str]) -> list[int]:
    """Return the indices of the joints to read: all but the mesh of a face that has a body."""
    others = [index for index, name in enumerate(names) if "face" not in name.casefold()]
    if others and len(names) - len(others) >= MIN_FACE_MESH:
        return others
    return list(range(len(names)))


def key_of(name: str) -> str | None:
    """Return which of the `KEY_NAMES` a column of this name is, if any."""
    letters = _letters(name)
    return next((key for key, pattern in KEY_NAMES.items() if re.fullmatch(pattern, letters)), None)


def is_person_name(name: str) -> bool:
    """Return whether a column of this name may say whose a row is."""
    return key_of(name) == "body" or bool(PERSON_NAME.fullmatch(_letters(name)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _with_words_apart(names: Sequence[str]) -> list[str]:
    """Return a row of names in which hipcenterx is "hip center x", if it has a hipcentery."""
    lowered = [name.lower() for name in names]
    stems = {name[:-1] for name in lowered if name.endswith("x") and f"{name[:-1]}y" in lowered}
    stems = {stem for stem in stems if len(stem) > 1}  # vx and vy are a velocity

    apart = []
    for name in lowered:
        words = RUN_TOGETHER.sub(r" \g<0> ", name)
        if name[:-1] in stems and name.endswith(("x", "y", "z")):
            words = f"{words[:-1]} {words[-1]}"
        apart.append(" ".join(words.split()))
    return apart


def _without_date_columns(names: Sequence[str]) -> tuple[list[str], slice | None]:
    """Return the `names` with y, m, d, h, m, s left blank, and the columns of the last three."""
    for start in range(len(names) - 5):
        end = start + 6
        if DATE_COLUMNS.fullmatch(" ".join(names[start:end]).lower()):
            return [*names[:start], *[""] * 6, *names[end:]], slice(end - 3, end)
    return list(names), None


def _titles(names: Sequence[str], keys: dict[str, int]) -> dict[int, str]:
    """Return the names of the key columns, and of the first others that hold no joint's values."""
    others = [
        column
        for column, name in enumerate(names)
        if name and not _split_name(name) and not NOT_A_POSITION.search(name)
    ]
    others.sort(key=lambda column: not (key_of(names[column]) or is_person_name(names[column])))
    return {column: names[column] for column in [*keys.values(), *others[:MAX_OTHER_COLUMNS]]}


def _count_axes(row: Sequence[str]) -> int:
    return sum(1 for name in row if AXIS.search(name))


def _fill_headings(row: Sequence[str]) -> list[str]:
    """Repeat each heading over the empty cells to its right, as a merged cell is meant."""
    filled, heading = [], ""
    for cell in row:
        heading = cell or heading
        filled.append(heading)
    # A row may stop at its last heading, which still covers that joint's other values.
    return filled + [heading] * (len(JOINT_VALUES) - 1)


def _key_columns(names: Sequence[str]) -> dict[str, int]:
    """Return the first column of each key. For joints, a column of names beats one of numbers."""
    keys: dict[str, int] = {}
    for column, name in enumerate(names):
        key = key_of(name)
        is_joint_name = key == "joint" and name.lower().endswith("name")
        if key and (key not in keys or is_joint_name):
            keys[key] = column
    return keys


def _split_name(name: str) -> tuple[str, str] | None:
    """Split a column's name into its joint and one of `JOINT_VALUES`: HeadPosX is (Head, x)."""
    axes = list(AXIS.finditer(name))
    matches = axes or list(SCORE.finditer(name))
    if not matches:
        return None

    last = matches[-1]
    joint = FILLER.sub("", name[: last.start()] + name[last.end() :]).strip("_.:- ")
    return joint, last[0].lower() if axes else "score"


def _joint_columns(names: Sequence[str], headings: Sequence[Sequence[str]]) -> TitledJoints:
    """Group the columns of positions and scores by joint.

    Args:
        names: The row of the header that names the axes.
        headings: The rows above it that are needed to tell the joints apart.
    """
    joints: TitledJoints = defaultdict(dict)
    occurrences: Counter[tuple[str, ...]] = Counter()  # a header may be just x, y, z, x, y, z
    for column, name in enumerate(names):
        above = tuple(row[column] if column < len(row) else "" for row in headings)
        if key_of(name) or any(NOT_A_POSITION.search(text) for text in (*above, name)):
            continue
        if parts := _split_name(name):
            joint, value = parts
            occurrences[above + parts] += 1
            title = (*above, joint, str(occurrences[above + parts]))
            joints[title][value] = column

    positioned = {title: joint for title, joint in joints.items() if _axes_of(joint)}
    if not positioned:
        raise InputError("its columns hold rotations or velocities, and no positions")
    return positioned


def _axes_of(joint: JointColumns) -> set[str]:
    return set(joint) - {"score"}


def _without_extras(joints: TitledJoints, has_row_per_joint: bool) -> TitledJoints:
    """Drop the coordinates that are not further joints: other spaces, pixels and bounding boxes."""
    if has_row_per_joint:  # any further coordinates are of the same joint, in another space
        title = max(joints, key=lambda title: len(_axes_of(joints[title])))
        joints = {title: joints[title]}

    if any("z" in joint for joint in joints.values()):  # a Kinect gives each joint's pixel too
        joints = {
            title: joint
            for title, joint in joints.items()
            if "z" in joint or not IN_PICTURE.search(" ".join(title))
        }

    # Among named joints, x1 or center_x is part of a detector's box. Among numbers it is a joint.
    named = {
        title: joint
        for title, joint in joints.items()
        if not BOX_CORNER_OR_CENTRE.fullmatch("".join(title))
    }
    return named if 2 * len(named) > len(joints) else joints


def _require_same_axes(joints: TitledJoints, names: Sequence[str]) -> None:
    """Refuse a joint that lacks x, y, or a z that others have. `names` are the columns'."""
    axes = {"x", "y"}.union(*map(_axes_of, joints.values()))
    for joint in joints.values():
        if lacking := axes - set(joint):
            raise InputError(f"{names[min(joint.values())]} has no {min(lacking)} to go with it")


def _joint_names(joints: TitledJoints) -> list[str]:
    """Return the first part of the titles that tells all joints apart, or else the whole titles."""
    for names in zip(*joints, strict=True):
        if len(set(names)) == len(joints):
            return list(names)
    return [" ".join(title) for title in joints]


def _by_individual(joints: TitledJoints, headings: Sequence[Sequence[str]]) -> list[TitledJoints]:
    """Split the joints by DeepLabCut's row of individuals. Without one, they are one person's."""
    row = next((index for index, row in enumerate(headings) if row[0] == "individuals"), None)
    if row is None:
        return [joints]

    individuals: dict[str, TitledJoints] = defaultdict(dict)
    for title, joint in joints.items():
        individuals[title[row]][title[:row] + title[row + 1 :]] = joint
    if len(individuals) > 1:
        individuals.pop("single", None)  # DeepLabCut's name for landmarks that are nobody's

    first, *others = individuals.values()
    if any(list(other) != list(first) for other in others):
        raise InputError("its individuals do not all have the same body parts")
    return [first, *others]


def _require_one_person(joint_names: Sequence[str]) -> None:
    """Refuse a header whose rows hold the same joints for several people, or in several spaces."""
    has_prefixes = any(PERSON_OR_SPACE.search(name) for name in joint_names)
    bare_names = {re.sub(r"[\W_]", "", PERSON_OR_SPACE.sub("", name)) for name in joint_names}
    if has_prefixes and 2 * len(bare_names) <= len(joint_names):
        raise InputError(
            "a row has several people, or several sets of coordinates. Keep one set, or give each "
            "person a row, with the columns frame and body"
        )


def _is_counter(column: np.ndarray) -> bool:
    """Return whether a `column` (rows,) never falls, and rises by about 1 or more on average."""
    if len(column) <= 2:
        return False
    return bool((np.diff(column) >= 0).all() and np.ptp(column) >= 0.8 * (len(column) - 1))


def _looks_like_depth(values: np.ndarray) -> bool:
    """Return whether in `values` (rows, 3 * joints) every third is a distance, above all others."""
    seen = np.ma.masked_equal(np.nan_to_num(values), 0)
    typical = np.ma.median(seen, 0).reshape(-1, 3)
    sideways, depths = typical[:, :2], typical[:, 2]
    # A score is at most 1. The comparison is masked, and so not True, if no depth was seen.
    is_farther = depths.min() > max(abs(sideways).max(), 1.1)
    return bool(is_farther is np.True_ and np.ptp(depths) > 0)


def _likely_groups(values: np.ndarray) -> list[str]:
    """Return what one joint's columns may be in `values` (rows, columns), the most likely first.

    A grouping is likely if the values that it gives to each axis are alike across the joints.
    """
    typical = np.ma.median(np.ma.masked_invalid(values), 0).filled(0)
    ranks = {}
    for group in ("x y z", "x y z score", "x y score", "x y"):
        size = len(group.split())
        if len(typical) % size:
            continue
        by_joint = typical.reshape(-1, size)
        lowest, highest = by_joint[:, -1].min(), by_joint[:, -1].max()
        has_score = "score" in group
        if has_score and not 0 <= lowest <= highest <= 2:
            continue

        # "x y z" and "x y score" have the same spread, so the range of the third value decides.
        looks_like_score = size == 3 and lowest > 0.3 and highest <= 1
        ranks[group] = (by_joint.var(0).mean(), has_score != looks_like_score)
    return sorted(ranks, key=ranks.__getitem__)
