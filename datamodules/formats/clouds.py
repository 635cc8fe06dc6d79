"""One point cloud from a `.ply` or a `.pcd` file.

Libraries do the parsing. The code here checks sizes first, and tidies what real programs write
into the narrower form that those libraries accept.
"""

import re
from io import BytesIO
from typing import IO

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.limits import require_byte_count

MAX_HEADER_BYTES = 2**16
BYTES_PER_POINT = 12
PLY_TYPE_SIZES = {  # every other type has 4 bytes
    **dict.fromkeys(b"char uchar int8 uint8".split(), 1),
    **dict.fromkeys(b"short ushort int16 uint16 float16".split(), 2),
    **dict.fromkeys(b"double float64 int64 uint64".split(), 8),
}


def read_ply(file: IO[bytes]) -> np.ndarray:
    """Read the vertices (points, 3) of an ASCII or binary PLY file."""
    from trimesh.exchange.ply import load_ply

    content = file.read()
    count = _declared_points(content, rb"^element vertex +(\d+)")
    if count == 0:
        return np.zeros((0, 3))

    header, end_of_header, body = re.split(rb"(end_header\s*?\n)", content, maxsplit=1)
    preamble, *elements = re.split(rb"(?m)^(?=element )", header)
    # trimesh fails on an element that has no entries.
    elements = [element for element in elements if int(element.split()[2])]
    vertex = next(element for element in elements if element.split()[1] == b"vertex")
    if vertex is elements[0] and b"property list" not in vertex:
        # Whatever follows the vertices is not needed, and trimesh may not be able to read it.
        elements = [vertex]
        body = _vertex_data(body, vertex, count, is_ascii=b"format ascii" in preamble)

    try:
        tidied = BytesIO(b"".join([preamble, *elements, end_of_header, body]))
        points = load_ply(tidied, fix_texture=False, skip_materials=True)["vertices"]
        _require_all_points(points, count)
    except (ValueError, InputError) as error:
        if any(b"property list" in element for element in elements):
            raise InputError(
                "it has lists of changing length, which cannot be read, or it is truncated. "
                "Save it with x, y and z alone"
            ) from error
        raise
    return points


def read_pcd(file: IO[bytes]) -> np.ndarray:
    """Read the fields x, y and z (points, 3) of an ASCII, binary or compressed PCD file."""
    from pypcd4 import PointCloud

    content = file.read()
    header = content[:MAX_HEADER_BYTES]
    count = _declared_points(content, rb"^POINTS +(\d+)")
    if re.search(rb"(?m)^COUNT.*\s0\s", header):
        raise InputError("a field of it has a COUNT of 0. Save it without that padding")
    if re.search(rb"(?m)^DATA +ascii", header):  # pypcd4 expects single spaces
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())

    records = PointCloud.from_fileobj(BytesIO(content)).pc_data.reshape(-1)
    points = np.stack([records[axis] for axis in "xyz"], 1)
    _require_all_points(points, count)
    return points


def _vertex_data(body: bytes, vertex: bytes, count: int, is_ascii: bool) -> bytes:
    """Return the first `count` vertices of a PLY body. In ASCII, each gets a line of its own.

    Args:
        vertex: The lines of the header that declare the vertex element, which has no lists.
    """
    if not is_ascii:
        types = re.findall(rb"(?m)^property +(\w+)", vertex)
        return body[: count * sum(PLY_TYPE_SIZES.get(name, 4) for name in types)]

    width = len(re.findall(rb"(?m)^property ", vertex))
    values = body.split()[: count * width]
    starts = range(0, len(values) - width + 1, width)
    return b"".join(b" ".join(values[start : start + width]) + b"\n" for start in starts)


def _declared_points(content: bytes, pattern: bytes) -> int:
    """Return the number of points that the header declares, in the one group of `pattern`."""
    match = re.search(pattern, content[:MAX_HEADER_BYTES], re.MULTILINE)
    if not match:
        raise InputError("its header does not say how many points it has")
    count = int(match[1])
    require_byte_count(BYTES_PER_POINT * count)
    return count


def _require_all_points(points: np.ndarray, count: int) -> None:
    if points.shape != (count, 3) or points.dtype.hasobject:
        raise InputError(f"truncated: it does not hold the {count:,} points that it claims")
