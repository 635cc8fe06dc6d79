"""Recordings as pose tools, motion capture and cameras export them, without the readers' libraries.

`people` is (people, frames, joints, 2 or 3). An absent body and an unseen joint are NaN.
"""

import json
import pickle
import struct
import zipfile
from xml.sax.saxutils import escape

import numpy as np

AZURE_SIDE = ["CLAVICLE", "SHOULDER", "ELBOW", "WRIST", "HAND", "HANDTIP", "THUMB"]
AZURE_NAMES = [
    *["PELVIS", "SPINE_NAVEL", "SPINE_CHEST", "NECK"],
    *(f"{part}_{side}" for side in ("LEFT", "RIGHT") for part in AZURE_SIDE),
    *(f"{part}_{side}" for side in ("LEFT", "RIGHT") for part in ("HIP", "KNEE", "ANKLE", "FOOT")),
    *["HEAD", "NOSE", "EYE_LEFT", "EAR_LEFT", "EYE_RIGHT", "EAR_RIGHT"],
]


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def frames_of(people, rng=None):
    """Yield each frame's number and its (id, joints). With `rng`, their order keeps changing."""
    for frame, bodies in enumerate(people.swapaxes(0, 1)):
        present = [(n, body) for n, body in enumerate(bodies, 1) if not np.isnan(body).all()]
        if rng and frame:
            rng.shuffle(present)
        yield frame, present


def scored(body):
    """(joints, axes + 1), with zeros for an unseen joint."""
    return np.nan_to_num(np.c_[body, np.where(np.isnan(body[:, 0]), 0, 0.9)])


def openpose(folder, people, rng=None, hands=False):
    for frame, present in frames_of(people, rng):
        listed = []
        for _, body in present:
            parts = {"pose": body}
            if hands:
                parts = {"pose": body[:-42], "hand_left": body[-42:-21], "hand_right": body[-21:]}
            person = {"person_id": [-1], "face_keypoints_2d": [5, 5, 1] * 70}
            for part, joints in parts.items():
                person[f"{part}_keypoints_2d"] = scored(joints[:, :2]).ravel().tolist()
                in_3d = scored(joints).ravel().tolist() if joints.shape[1] == 3 else []
                person[f"{part}_keypoints_3d"] = in_3d
            listed.append(person)
        content = json.dumps({"version": 1.3, "people": listed})
        saved(folder / f"cam2_{frame:012}_keypoints.json", content)
    return folder


def alphapose(path, people, rng=None, tracked=False):
    entries = [
        {
            "image_id": f"{frame}.jpg",
            "keypoints": scored(body).ravel().tolist(),
            "idx": number if tracked else [0.0],
        }
        for frame, present in frames_of(people, rng)
        for number, body in present
    ]
    return saved(path.with_suffix(".json"), json.dumps(entries))


def mmpose(path, people, rng=None, names=None):
    """The demos' form if there are `names`, and otherwise the inferencer's."""
    entries = []
    for frame, present in frames_of(people, rng):
        instances = [
            {
                "keypoints": np.nan_to_num(body, nan=77).tolist(),
                "keypoint_scores": scored(body)[:, -1].tolist(),
            }
            for _, body in present
        ]
        entries.append({"frame_id": frame + bool(names), "instances": instances})
    demo = {
        "meta_info": {"keypoint_id2name": dict(enumerate(names or []))},
        "instance_info": entries,
    }
    return saved(path.with_suffix(".json"), json.dumps(demo if names else entries))


def mmpose_pictures(folder, people, rng=None):
    whole = mmpose(folder, people, rng)
    for entry in json.loads(whole.read_text()):
        content = {"meta_info": {}, "instance_info": entry["instances"]}
        saved(folder / f"results_{entry['frame_id']}.json", json.dumps(content))
    whole.unlink()
    return folder


def azure(path, people, rng=None, rate=30):
    entries = [
        {
            "bodies": [{"body_id": n, "joint_positions": body.tolist()} for n, body in present],
            "frame_id": frame,
            "timestamp_usec": 200_000 + round(frame * 1e6 / rate),
        }
        for frame, present in frames_of(people, rng)
    ]
    content = {"frames": entries, "joint_names": AZURE_NAMES, "k4abt_sdk_version": "1.1.2"}
    return saved(path.with_suffix(".json"), json.dumps(content))


def ultralytics(folder, people, rng=None, scores=True, confidence=False, tracked=False):
    for frame, present in frames_of(people, rng):
        lines = []
        for number, body in present:
            low, high = np.nanmin(body, 0), np.nanmax(body, 0)
            values = [0, *(low + high) / 2, *(high - low), *scored(body)[:, : 2 + scores].ravel()]
            if confidence:
                values.append(0.87)
            if tracked:
                values.append(number)
            lines.append(" ".join(f"{value:g}" for value in values) + "\n")
        if lines:
            saved(folder / f"take2_{frame + 1}.txt", "".join(lines))
    return folder


def pyskl(path, recordings, labels=None, split=None):
    """`recordings` holds `people` by name."""
    annotations = []
    for name, people in recordings.items():
        annotation = {"frame_dir": name, "keypoint": np.nan_to_num(people).astype(np.float32)}
        annotation["keypoint_score"] = np.where(np.isnan(people[..., 0]), 0, 0.9)
        if labels:
            annotation["label"] = np.int64(labels[name])
        annotations.append(annotation)
    content = {"split": split, "annotations": annotations} if split else annotations
    return saved(path.with_suffix(".pkl"), pickle.dumps(content))


def markers_of(people, names=None):
    """The markers' names and (frames, markers, 3) of several subjects, as one list."""
    names = names or [f"M{chr(65 + n // 26)}{chr(97 + n % 26)}" for n in range(people.shape[2])]
    titles = [f"Actor {number}:{name}" for number in range(len(people)) for name in names]
    return titles, people.swapaxes(0, 1).reshape(people.shape[1], -1, 3)


def cells_of(values):
    return ["" if np.isnan(value) else f"{value:.6f}" for value in values.ravel()]


def trc(path, people, names=None, rate=30, unit="m"):
    titles, markers = markers_of(people, names)
    rows = [
        ["PathFileType", "4", "(X/Y/Z)", "take.trc"],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [rate, rate, len(markers), len(titles), unit],
        ["Frame#", "Time", *(cell for title in titles for cell in (title, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(titles)) for axis in "XYZ")],
        [],
        *([n + 1, f"{n / rate:.5f}", *cells_of(frame)] for n, frame in enumerate(markers)),
    ]
    lines = ["\t".join(map(str, row)).rstrip("\t") + "\r\n" for row in rows]
    return saved(path.with_suffix(".trc"), "".join(lines))


def vicon_rows(people, names=None, rate=30, plates_first=True):
    titles, markers = markers_of(people, names)
    plates = [["Devices"], [10 * rate], ["", "", "Plate - CoP"], ["Frame", "Sub Frame", *"XYZ"]]
    plates += [["", "", *["mm"] * 3], *([1 + n // 10, n % 10, 1.5, 2.5, 0] for n in range(150)), []]
    trajectories = [
        ["Trajectories"],
        [rate],
        ["", "", *(cell for title in titles for cell in (title, "", ""))],
        ["Frame", "Sub Frame", *"XYZ" * len(titles)],
        ["", "", *["mm"] * 3 * len(titles)],
        *([n + 41, 0, *cells_of(frame)] for n, frame in enumerate(markers)),
        [],
    ]
    return plates + trajectories if plates_first else trajectories + plates


def vicon(path, people, **options):
    lines = [",".join(map(str, row)) + "\r\n" for row in vicon_rows(people, **options)]
    return saved(path.with_suffix(".csv"), "\ufeff" + "".join(lines))


def c3d(path, people, names=None, rate=30, unit="mm", scale=-1, analog=0, **texts):
    """Floats if `scale` is negative, and otherwise integers. `texts` are further parameters."""
    titles, markers = markers_of(people, names)
    frames, count, _ = markers.shape

    def entry(group, name, content):
        head = struct.pack("<bb", len(name), group) + name.encode()
        return head + struct.pack("<h", len(content) + 3) + content + b"\0"

    def number(group, name, code, value):
        return entry(group, name, struct.pack(f"<bB{code}", struct.calcsize(code), 0, value))

    def strings(name, values):
        content = "".join(value.ljust(32) for value in values).encode()
        return entry(1, name, struct.pack("<bBBB", -1, 2, 32, len(values)) + content)

    parameters = entry(-1, "POINT", b"") + entry(-2, "ANALOG", b"")
    parameters += number(1, "USED", "h", count) + number(1, "SCALE", "f", scale)
    parameters += number(1, "RATE", "f", rate) + number(1, "DATA_START", "h", 18)
    parameters += number(2, "USED", "h", analog) + number(2, "RATE", "f", 7 * rate)
    parameters += number(2, "OFFSET", "h", 0)
    for name, values in {"LABELS": titles, "UNITS": [unit], **texts}.items():
        parameters += strings(name, values)

    residuals = np.where(np.isnan(markers[..., :1]), -1, 0)
    points = np.concatenate([np.nan_to_num(markers, nan=3) / abs(scale), residuals], 2)
    data = np.c_[points.reshape(frames, -1), np.full((frames, 7 * analog), 9)]
    header = struct.pack("<BB5hf2hf", 2, 80, count, 7 * analog, 1, frames, 0, scale, 18, 7, rate)
    content = header.ljust(512, b"\0") + (bytes([1, 80, 16, 84]) + parameters).ljust(8192, b"\0")
    content += (data.astype("<f4") if scale < 0 else data.round().astype("<i2")).tobytes()
    return saved(path.with_suffix(".c3d"), content)


def turn(axis, degrees):
    """The matrix (3, 3) of a right-handed turn about X, Y or Z."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array(
        {
            "X": [[1, 0, 0], [0, cos, -sin], [0, sin, cos]],
            "Y": [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]],
            "Z": [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]],
        }[axis]
    )


def random_bvh(path, rng, frames=5):
    """Write a random tree of joints, and return the file and their places (frames, joints, 3)."""
    lines, columns, places = ["HIERARCHY"], [], []

    def add(keyword, above, depth):
        offset, order = rng.uniform(10, 30, 3).round(3), rng.permutation(list("XYZ"))
        angles = rng.uniform(-180, 180, (3, frames)).round(3)
        channels = [f"{axis}rotation" for axis in order]
        local = np.tile(np.eye(4), (frames, 1, 1))
        local[:, :3, 3] = offset
        if keyword == "ROOT" or rng.random() < 0.4:
            local[:, :3, 3] += rng.uniform(-2, 2, (frames, 3)).round(3)
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.extend(local[:, :3, 3].T)
        columns.extend(angles)
        for axis, values in zip(order, angles, strict=True):
            local[:, :3, :3] = local[:, :3, :3] @ np.array([turn(axis, each) for each in values])

        places.append((above @ local)[:, :3, 3])
        lines.extend([f"{keyword} rig:Bone {len(places)}", "{", "OFFSET {} {} {}".format(*offset)])
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        for _ in range(rng.integers(1, 3) if depth else 0):
            add("JOINT", above @ local, depth - 1)
        lines.extend(["}"] if depth else ["End Site", "{", "OFFSET 0 5 0", "}", "}"])

    add("ROOT", np.eye(4), 3)
    lines += ["MOTION", f"Frames: {frames}", "Frame Time: 0.0333333"]
    lines += [" ".join(cells_of(row)) for row in np.array(columns).T]
    return saved(path.with_suffix(".bvh"), "\n".join(lines)), np.stack(places, 1)


def xlsx(path, **sheets):
    """Each sheet is a list of rows. A cell that looks like a number is stored as one."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    package = "http://schemas.openxmlformats.org/package/2006"

    def cell(value):
        try:
            return f"<c><v>{float(value)}</v></c>"
        except ValueError:
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>' if value else "<c/>"

    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path.with_suffix(".xlsx"), "w", zipfile.ZIP_DEFLATED) as archive:
        listed = links = ""
        for n, (name, rows) in enumerate(sheets.items(), 1):
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            sheet = f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>"
            archive.writestr(f"xl/{n}.xml", sheet)
            listed += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
            links += f'<Relationship Id="r{n}" Type="{office}/worksheet" Target="{n}.xml"/>'
        book = f'<workbook {main} xmlns:r="{office}"><sheets>{listed}</sheets></workbook>'
        archive.writestr("xl/workbook.xml", book)
        links = f'<Relationships xmlns="{package}/relationships">{links}</Relationships>'
        archive.writestr("xl/_rels/workbook.xml.rels", links)
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
        kind = f'<Override PartName="/xl/workbook.xml" ContentType="{kind}"/>'
        archive.writestr(
            "[Content_Types].xml", f'<Types xmlns="{package}/content-types">{kind}</Types>'
        )
    return path.with_suffix(".xlsx")


def frame_rows(body):
    """A header, and a row for each frame of a body (frames, joints, 3)."""
    header = ["frame", *(f"joint{n}_{axis}" for n in range(body.shape[1]) for axis in "xyz")]
    return [header, *([frame, *cells_of(joints)] for frame, joints in enumerate(body))]


def pgm(depth, maximum=65535, plain=False):
    header = f"P{2 if plain else 5}\n# by a test\n{depth.shape[1]} {depth.shape[0]}\n{maximum}\n"
    pixels = " ".join(map(str, depth.ravel())).encode() if plain else depth.astype(">u2").tobytes()
    return header.encode() + pixels


def tiff(depth, order="<"):
    height, width = depth.shape
    tags = {256: width, 257: height, 258: 8 * depth.itemsize, 259: 1, 262: 1, 273: 8}
    tags |= {277: 1, 278: height, 279: depth.nbytes, 339: "uif".index(depth.dtype.kind) + 1}
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + depth.nbytes)
    entries = [struct.pack(f"{order}HHII", tag, 4, 1, value) for tag, value in tags.items()]
    directory = struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)
    return header + depth.astype(depth.dtype.newbyteorder(order)).tobytes() + directory


def exr(channels):
    """`channels` holds maps of float16 or float32 by name."""
    channels = dict(sorted(channels.items()))
    height, width = next(iter(channels.values())).shape
    window = struct.pack("<4i", 0, 0, width - 1, height - 1)
    listed = [
        name.encode() + struct.pack("<x4i", depth.itemsize // 2, 0, 1, 1)
        for name, depth in channels.items()
    ]
    header = struct.pack("<2i", 20000630, 2)
    for name, kind, value in [
        ("channels", "chlist", b"".join(listed) + b"\0"),
        ("compression", "compression", b"\0"),
        ("dataWindow", "box2i", window),
        ("displayWindow", "box2i", window),
        ("lineOrder", "lineOrder", b"\0"),
        ("pixelAspectRatio", "float", struct.pack("<f", 1)),
        ("screenWindowCenter", "v2f", bytes(8)),
        ("screenWindowWidth", "float", struct.pack("<f", 1)),
    ]:
        header += f"{name}\0{kind}\0".encode() + struct.pack("<i", len(value)) + value

    rows = [b"".join(depth[y].tobytes() for depth in channels.values()) for y in range(height)]
    rows = [struct.pack("<2i", y, len(row)) + row for y, row in enumerate(rows)]
    offsets = len(header) + 1 + 8 * height + len(rows[0]) * np.arange(height)
    return header + b"\0" + offsets.astype("<u8").tobytes() + b"".join(rows)


def depth_folder(folder, suffix, contents):
    for number, content in enumerate(contents):
        saved(folder / f"{number}{suffix}", content)
    return folder
