"""LAS and LAZ files that laspy writes, a small model for them, and the tool."""

import json
import subprocess
import sys
from functools import cache
from tempfile import TemporaryDirectory

import laspy
import numpy as np
import pyproj
import pytest
from safetensors.numpy import save_file

CODES = [2, 5, 6]
CORNER = np.array([500_000, 5_200_000, 800])


def save_model(path, last=(), seed=0, **input):
    """A U-Net of one level, with a reach of 5 voxels."""
    down, up = {"size": 3, "stride": 2}, {"size": 2, "stride": 2}
    nodes = [
        {"name": "a", "op": "conv", "input": "input", "weights": "a", "kernel": {"size": 3}},
        {"name": "b", "op": "conv", "input": "a", "weights": "b", "kernel": down},
        {"name": "relu", "op": "activation", "input": "b", "activation": "relu"},
        {"name": "c", "op": "conv", "input": "relu", "weights": "b", "kernel": {"size": 3}},
        {
            "name": "d",
            "op": "conv",
            "input": "c",
            "weights": "d",
            "kernel": up,
            "transposed": True,
            "output": "target",
            "other": "a",
        },
        *last,
    ]
    features = {
        "features": ["intensity", "height_above_ground"],
        "feature_scales": [1e-4, 1],
        "ground_cell": 3,
    }
    graph = {
        "version": 2,
        "input": {"grid": {"size": 0.5}, "unit": 1, "reduction": "first", **features, **input},
        "nodes": nodes,
    }
    graph |= {"classes": ["ground", "tree", "building"], "class_codes": CODES}
    random = np.random.default_rng(seed)
    tensors = {
        name: random.normal(size=shape).astype("f4")
        for name, shape in {"a": (27, 2, 8), "b": (27, 8, 8), "d": (8, 8, 3)}.items()
    }
    save_file(tensors, path, {"voxconv.model": json.dumps(graph)})
    return path


def make_cloud(count, side=20, point_format=6, epsg=32632, unit=1, seed=0):
    """Random bytes in every field, but for the positions. No point is withheld or noise."""
    version = "1.4" if point_format > 5 else "1.3" if point_format > 3 else "1.2"
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.add_extra_dim(laspy.ExtraBytesParams("amplitude", "u2"))
    header.scales, header.offsets = np.full(3, 0.01 / unit), (CORNER + 0.001) / unit
    if epsg:
        header.add_crs(pyproj.CRS(epsg))
    random, dtype = np.random.default_rng(seed), header.point_format.dtype()
    array = np.frombuffer(bytearray(random.bytes(count * dtype.itemsize)), dtype)
    cloud = laspy.LasData(header, laspy.PackedPointRecord(array, header.point_format))
    cloud.X, cloud.Y = random.integers(100 * side, size=(2, count))
    cloud.Z = (cloud.X // 10 + random.integers(150, size=count)).astype("i4")
    cloud.withheld, cloud.classification = np.zeros(count, "u1"), random.integers(7, size=count)
    return cloud


def split(cloud, folder, along, side):
    """Writes a survey of `along` x `along` files. Gives the cloud's rows in the order of their names."""
    folder.mkdir()
    index = (np.array(cloud.X) * along // (100 * side)) * along + np.array(cloud.Y) * along // (100 * side)
    for i in range(along**2):
        cloud[index == i].write(folder / f"{i:02}.la{'zs'[i == 1]}")
    return np.argsort(index, kind="stable")


def tool(*arguments, code=0, module="voxconv", **options):
    """Its report."""
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments), "--json"],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


@cache
def has_laszip():
    with TemporaryDirectory() as folder:
        make_cloud(1).write(f"{folder}/a.laz")
        done = subprocess.run(
            [sys.executable, "-m", "voxconv", "inspect", f"{folder}/a.laz"], capture_output=True, text=True
        )
    return "conda install" not in done.stderr


def model_for_laz(folder):
    if not has_laszip():
        pytest.skip("LASzip is not installed")
    return save_model(folder / "model.safetensors")


def records_of(cloud):
    kept = (record for record in (*cloud.vlrs, *(cloud.evlrs or ())) if record.user_id != "copc")
    return [(r.user_id, r.record_id, r.description, bytes(r.record_data_bytes())) for r in kept]


def assert_only_classes_differ(path, original):
    before, after = laspy.read(original), laspy.read(path)
    assert records_of(after) == records_of(before)
    assert after.header.parse_crs() == before.header.parse_crs()
    heads = [bytearray(file.read_bytes()[:227]) for file in (path, original)]
    heads[0][96:105] = heads[1][96:105]  # where the points start, and whether they are compressed
    assert heads[0] == heads[1]
    before.classification = after.classification
    assert after.points.array.tobytes() == before.points.array.tobytes()
    return np.array(after.classification)
