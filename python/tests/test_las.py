"""The tool keeps all of a LAS or LAZ file but its classes, and reads its units."""

import resource
import struct
import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList
from pyproj.database import get_codes, get_database_metadata
from safetensors.numpy import load_file
from surveys import CODES, assert_only_classes_differ, make_cloud, model_for_laz, save_model, tool

import voxconv.runtime

FOOT, US_FOOT = 0.3048, 1200 / 3937


@pytest.fixture
def model(tmp_path):
    return model_for_laz(tmp_path)


def labels_of(model, path, *options):
    tool("run", model, path, "-o", path.with_suffix(".npy"), *options)
    return np.load(path.with_suffix(".npy"))


@pytest.mark.parametrize("point_format", range(11))
def test_only_the_classes_change(point_format, model, tmp_path):
    cloud = make_cloud(3000, point_format=point_format)
    if point_format in (9, 10):  # lazrs garbles the wave packets that it writes if the channel changes.
        cloud.scanner_channel = np.full(3000, 2)
    cloud.vlrs.append(laspy.VLR("someone", 7, "a note", b"\0\1\2"))
    cloud.evlrs = (
        VLRList([laspy.VLR("someone", 8, "a long one", bytes(70_000))]) if point_format > 5 else None
    )
    for given, written, options in (
        ("laz", "laz", ()),
        ("las", "laz", ("--tile-points", 999)),
        ("laz", "las", ()),
    ):
        source, out = tmp_path / f"in.{given}", tmp_path / f"out.{written}"
        cloud.write(source)
        tool("run", model, source, "-o", out, "--device", "cpu", *options)
        classes = assert_only_classes_differ(out, source)
        assert out.read_bytes()[104] >> 7 == (written == "laz")
    assert np.array_equal(classes, np.take(CODES, labels_of(model, source, "--device", "cpu")))
    assert set(classes) == set(CODES)


@pytest.mark.parametrize("name", ["laz_simple.laz", "laz14_evlr.laz", "laz_color.copc.laz"])
def test_public_files_are_kept(name, model, test_data, tmp_path):
    source = test_data / "data/failing" / name
    tool("run", model, source, "-o", f"{tmp_path}/out/", "--output-format", "laz", "--unit", "ft")
    assert set(assert_only_classes_differ(tmp_path / "out" / name.replace(".copc", ""), source)) <= set(CODES)


def test_waveforms_stay_where_the_header_points(model, tmp_path):
    make_cloud(50, point_format=4).write(source := tmp_path / "in.las")
    data, waveforms = bytearray(source.read_bytes()), bytes(range(200))
    struct.pack_into("<Q", data, 227, len(data))
    source.write_bytes(data + waveforms)
    tool("run", model, source, "-o", tmp_path / "out.laz", "--confidence")
    data = (tmp_path / "out.laz").read_bytes()
    assert data[struct.unpack_from("<Q", data, 227)[0] :] == waveforms


@pytest.mark.parametrize("options", [(), ("--tile-points", 500)], ids=["whole", "tiled"])
def test_withheld_points_and_noise_stay_and_sway_no_others(options, model, tmp_path):
    cloud = make_cloud(3000)
    cloud[30:].write(tmp_path / "clean.laz")
    cloud.Z[:30] -= 100
    cloud.classification[:30] = [7] * 10 + [18] * 10 + [40] * 10
    cloud.withheld[20:30] = 1
    cloud.write(tmp_path / "in.laz")
    report = tool(
        "run", model, tmp_path / "in.laz", "-o", tmp_path / "out.laz", "--class-codes", "64,65,66", *options
    )
    classes = assert_only_classes_differ(tmp_path / "out.laz", tmp_path / "in.laz")
    assert np.array_equal(
        classes, [*cloud.classification[:30], *(64 + labels_of(model, tmp_path / "clean.laz"))]
    )
    assert [report["files"][0][key] for key in ("withheld", "dropped")] == [30, 0]


def test_confidence_is_the_labels_probability(model, tmp_path):
    make_cloud(500).write(tmp_path / "in.laz")
    scale = ("--scale", "intensity=0.001", "--scale", "height_above_ground=0.01")
    scores = labels_of(model, tmp_path / "in.laz", "--features", *scale).astype(float)
    expected = 1 / np.exp(scores - scores.max(1, keepdims=True)).sum(1)
    softmax = {"name": "e", "op": "along_channels", "input": "d", "function": "softmax"}
    for path in (model, save_model(tmp_path / "softmax.safetensors", [softmax])):
        tool("run", path, tmp_path / "in.laz", "-o", tmp_path / "out.laz", "--confidence", *scale)
        out = laspy.read(tmp_path / "out.laz")
        np.testing.assert_allclose(out.confidence, expected, atol=1e-5)
        assert np.array_equal(out.amplitude, make_cloud(500).amplitude)
    assert expected.min() < 0.6 < 0.9 < expected.max()


@pytest.mark.parametrize(("point_format", "epsg", "unit"), [(1, 2994, FOOT), (6, 2263, US_FOOT)])
def test_feet_are_converted(point_format, epsg, unit, model, tmp_path):
    make_cloud(3000, point_format=point_format).write(metres := tmp_path / "metres.laz")
    make_cloud(3000, point_format=point_format, epsg=epsg, unit=unit).write(feet := tmp_path / "feet.laz")
    expected = labels_of(model, metres)
    by_hand = [word for axis in "xyz" for word in ("--scale", f"{axis}={unit}")]
    assert np.array_equal(labels_of(model, feet), expected)
    assert np.array_equal(labels_of(model, feet, *by_hand), expected)
    assert (labels_of(model, feet, "--unit", "m") != expected).mean() > 0.2
    unitless = save_model(tmp_path / "unitless.safetensors", unit=0)
    assert "does not state its own unit" in tool("run", unitless, feet, code=3)["error"]


@pytest.mark.parametrize("form", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2015", "WKT2_2019"])
@pytest.mark.parametrize(
    ("system", "units"),
    [("EPSG:2263", [US_FOOT] * 3), ("EPSG:26918+6360", [1, 1, US_FOOT]), ("EPSG:2994+5703", [FOOT, FOOT, 1])],
)
def test_inspect_shows_the_system(system, units, form, tmp_path):
    cloud = make_cloud(5, epsg=None)
    cloud.vlrs.append(WktCoordinateSystemVlr(text := pyproj.CRS(system).to_wkt(form, pretty=True)))
    cloud.write(tmp_path / "in.las")
    report = tool("inspect", tmp_path / "in.las")
    assert (report["unit"], report["system"]) == (units, text.split('"')[1])
    assert report["epsg"] in (None, int(system[5:].split("+")[0]))


@pytest.mark.parametrize(
    ("written", "unit"),
    [
        ('"US survey foot",1.0', US_FOOT),
        ('"Foot_US",1', US_FOOT),
        ('"foot",1', FOOT),
        ('"Gold Coast foot",0.3047997', 0.3047997),
        ('"unknown",1', 1),
        ('"metre",0.3048', None),
        ('"foot",3.28', None),
    ],
)
def test_a_units_name_is_weighed_against_its_factor(written, unit, tmp_path):
    cloud = make_cloud(5, epsg=None)
    cloud.vlrs.append(WktCoordinateSystemVlr(f'PROJCS["a",UNIT["metre",1],VERTCS["b",UNIT[{written}]]]'))
    cloud.write(tmp_path / "in.las")
    assert tool("inspect", tmp_path / "in.las")["unit"] == [1, 1, unit]


def with_keys(path, keys):
    cloud = make_cloud(5, point_format=1, epsg=None)
    words = [1, 1, 0, len(keys), *(word for key, value in keys.items() for word in (key, 0, 1, value))]
    cloud.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", struct.pack(f"<{len(words)}H", *words)))
    cloud.write(path)
    return path


@pytest.mark.parametrize(
    ("keys", "units"),
    [
        ({3072: 26994, 3076: 9003}, [US_FOOT] * 3),
        ({3072: 32767, 3076: 9002, 4099: 9001}, [FOOT, FOOT, 1]),
        ({3072: 26918, 4096: 8228}, [1, 1, FOOT]),
        ({3072: 2263, 4096: 5103}, [US_FOOT] * 3),
        ({3072: 27291}, [None] * 3),
    ],
)
def test_geotiffs_keys_give_the_units(keys, units, tmp_path):
    assert tool("inspect", with_keys(tmp_path / "in.las", keys))["unit"] == units


def test_the_table_of_epsg_codes_is_that_of_proj(pytestconfig):
    text = (pytestconfig.rootpath / "src/io/las/epsg.c").read_text()
    if get_database_metadata("EPSG.VERSION")[1:] not in text:
        pytest.skip("this pyproj has another version of the EPSG dataset")
    listed = {}
    for name, unit in (("feet", FOOT), ("us_feet", US_FOOT), ("unknown", None)):
        codes = list(map(int, text.split(f" {name}[] = {{")[1].split("}")[0].split(",")))
        for before, code in zip([0, *codes], codes, strict=False):
            listed |= dict.fromkeys(range(before, 1 - code) if code < 0 else [code], unit)
    known = (
        int(code) for kind in ("PROJECTED_CRS", "VERTICAL_CRS") for code in get_codes("EPSG", kind, True)
    )
    for code in filter(lambda code: code < 32767, known):
        unit = pyproj.CRS(code).axis_info[0].unit_conversion_factor
        assert listed.get(code, 1) == next((u for u in (1, FOOT, US_FOOT) if abs(u - unit) < 1e-9), None), (
            code
        )


def test_what_cannot_be_done_is_refused(model, tmp_path):
    def refusal(code, *arguments):
        return tool("run", *arguments, code=code)["error"]

    make_cloud(60_000, point_format=3).write(source := tmp_path / "in.laz")
    out = "-o", tmp_path / "out.laz"
    assert "up to 31" in refusal(3, model, source, *out, "--class-codes", "1,2,64")
    assert "each of the model's 3 classes" in refusal(2, model, source, *out, "--class-codes", "1,2")
    assert "needs a .las or .laz" in refusal(2, model, source, "--confidence")
    assert "COPC is not written" in refusal(2, model, source, "-o", tmp_path / "out.copc.laz")
    assert "does not know the unit" in refusal(3, model, with_keys(tmp_path / "a.las", {3072: 27291}), *out)
    degrees = make_cloud(5, epsg=4326)
    degrees.header.offsets = degrees.points.offsets = np.zeros(3)
    degrees.write(tmp_path / "a.las")
    assert "longitude and latitude" in refusal(3, model, tmp_path / "a.las", *out)
    np.save(tmp_path / "a.npy", np.zeros((1, 3)))
    assert "no LAS or LAZ file" in refusal(3, model, tmp_path / "a.npy", *out, "--fill", "intensity=1")
    data = source.read_bytes()
    source.write_bytes(data[: len(data) // 2])
    assert "truncated" in refusal(3, model, source, *out)
    source.write_bytes(data[:9000] + bytes(99) + data[9099:])
    assert "damaged" in refusal(3, model, source, *out)
    settings, (start,) = data.index(b"laszip encoded") + 52, struct.unpack_from("<I", data, 96)
    (table,) = struct.unpack_from("<Q", data, start)
    for at, value in ((settings + 33, 9), (table + 4, 1)):  # the counts of its fields and of its chunks
        source.write_bytes(data[:at] + bytes([value]) + data[at + 1 :])
        assert "is damaged" in refusal(3, model, source, *out)
    assert not out[1].exists()


def test_a_file_that_crashes_laszip_is_named(model, tmp_path):
    make_cloud(2000, point_format=3).write(path := tmp_path / "in.laz")
    data = path.read_bytes()
    start = struct.unpack_from("<I", data, 96)[0] + 8 + 36
    path.write_bytes(data[:start] + b"\xff" * 4096 + data[start + 4096 :])
    done = subprocess.run(
        [sys.executable, "-m", "voxconv", "run", model, path], capture_output=True, text=True
    )
    assert (done.returncode, f"{path}: its points are damaged" in done.stderr) == (3, True), done.stderr


@pytest.mark.parametrize("extension", ["las", "laz"])
def test_a_full_disk_leaves_the_earlier_file(extension, model, tmp_path):
    make_cloud(20_000).write(tmp_path / "in.laz")
    (out := tmp_path / f"out.{extension}").write_text("earlier")
    for limit in (300_000, (tmp_path / "in.laz").stat().st_size - 20_000):
        full = lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))  # noqa: E731
        assert (
            "File too large"
            in tool("run", model, tmp_path / "in.laz", "-o", out, code=4, preexec_fn=full)["error"]
        )
        assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 3)


def test_the_runtime_finds_the_heights_that_the_tool_does(model, tmp_path):
    (cloud := make_cloud(2000)).write(tmp_path / "in.las")
    expected, loaded = labels_of(model, tmp_path / "in.las", "--features"), voxconv.runtime.load(model)
    points = np.column_stack((cloud.xyz, cloud.intensity))
    twice = np.concatenate((points, points + np.array([0, 0, 50, 0])))
    found = loaded.run(twice, "x,y,z,intensity", batch=np.repeat([0, 1], 2000))["output"].values
    np.testing.assert_allclose(found, np.tile(expected, (2, 1)), atol=1e-5 * np.abs(expected).max())
    assert (loaded.class_codes, loaded.ground_cell) == (tuple(CODES), 3)
    with pytest.raises(ValueError, match="needs x, y and z"):
        loaded.run(points, "x,y,a,intensity")


def test_the_survey_model_of_version_2_always_loads(pytestconfig):
    """The file holds a cloud and its scores too, and must never be made again."""
    path = pytestconfig.rootpath / "tests/net/version2_survey.safetensors"
    stored, model = load_file(path), voxconv.runtime.load(path)
    found = model.run(stored["points"], "x,y,z,intensity")["output"].values
    np.testing.assert_allclose(found, stored["expected"], atol=1e-5 * np.abs(found).max())
    assert (model.class_codes, model.ground_cell) == (tuple(CODES), 3)
