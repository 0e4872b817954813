"""Tiles, folders and Dask give the labels of the whole cloud."""

import os
import pty
import re
import resource
import subprocess
import sys
import time
from contextlib import suppress

import laspy
import numpy as np
import psutil
import pytest
from programs import program, run
from surveys import CODES, make_cloud, model_for_laz, save_model, split, tool


@pytest.fixture
def model(tmp_path):
    return model_for_laz(tmp_path)


def assert_same_scores(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.nanmax(np.abs(expected)))


def scores_of(model, source, *options):
    out = model.with_suffix(".npy")
    report = tool("run", model, source, "-o", out, "--features", *options)["files"][0]
    return np.load(out), report


@pytest.mark.parametrize("order", ["shuffled", "in_lines"])
def test_tiles_give_the_whole_clouds_scores(order, device, model, tmp_path):
    cloud = make_cloud(300_000, 150)  # of two batches
    cloud = cloud[np.argsort(cloud.X)] if order == "in_lines" else cloud
    cloud.X[17] = 2**30  # a stray
    cloud.write(source := tmp_path / "in.laz")
    options = "--device", device.type, "--origin", "mean"
    expected, whole = scores_of(model, source, *options)
    found, tiled = scores_of(model, source, *options, "--tile-points", 30_000)
    assert_same_scores(found, expected)
    assert ("tiles" in whole, tiled["voxels"]) == (False, pytest.approx(whole["voxels"], rel=0.02))
    assert 12 < tiled["tiles"] < 30


def test_any_format_is_tiled_and_counts_what_it_drops(tmp_path):
    model = save_model(
        tmp_path / "model", grid={"size": 0.5, "upper": [55, None, None], "precision": "points"}
    )
    points = np.random.default_rng(0).uniform(0, [60, 60, 2, 1e4], (20_000, 4)).astype("f4")
    points[5, 0] = points[6, 2] = points[7, 3] = np.nan
    np.save(source := tmp_path / "in.npy", points)
    columns = "--columns", "x,y,z,intensity", "--device", "cpu"
    (expected, whole), (found, tiled) = (
        scores_of(model, source, *columns, *more) for more in ((), ("--tile-points", 4000))
    )
    assert_same_scores(found, expected)
    keys = "non_finite", "cropped", "uncovered", "label_counts", "voxels"
    assert [tiled[key] for key in keys] == [whole[key] for key in keys]
    assert (tiled["non_finite"], tiled["tiles"] > 4, tiled["cropped"] > 1000) == (3, True, True)
    for name, more in (("whole", ()), ("tiled", ("--tile-points", 4000))):
        run(
            program("voxconv"), "run", model, source, *columns, "-o", tmp_path / f"{name}.ply", "--png", *more
        )
    for extension in ("ply", "png"):
        assert (tmp_path / f"whole.{extension}").read_bytes() == (
            tmp_path / f"tiled.{extension}"
        ).read_bytes()


@pytest.mark.parametrize(
    ("last", "input", "words"),
    [
        ([{"name": "norm", "op": "instance_norm", "input": "d"}], {}, "'norm' (instance_norm)"),
        (
            [
                {"name": "squeeze", "op": "global_pool", "input": "d", "reduction": "mean"},
                {"name": "e", "op": "combine", "input": "d", "other": "squeeze", "combination": "add"},
            ],
            {},
            "'squeeze' (global_pool)",
        ),
        ([], {"max_voxels": 99}, "first 99 voxels"),
    ],
)
def test_a_global_model_runs_only_whole(last, input, words, tmp_path):
    model = save_model(tmp_path / "model", last, **input)
    (tmp_path / "in").mkdir()
    make_cloud(500).write(source := tmp_path / "in/a.las")
    assert tool("run", model, source)["failed"] == 0
    assert words in tool("run", model, source, "--tile-points", 100, code=2)["error"]
    assert words in tool("run", model, source.parent, code=2)["error"]


@pytest.fixture
def survey(model, tmp_path):
    """Nine files, and as `whole.laz` the same points."""
    cloud = make_cloud(30_000, 60)
    cloud[split(cloud, tmp_path / "in", 3, 60)].write(tmp_path / "whole.laz")
    return "run", model, tmp_path / "in", "-o", tmp_path / "out", "--device", "cpu"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def run_again(survey, *options, code=0):
    """The numbers of the files that it ran."""
    files = tool(*survey, *options, code=code)["files"]
    return [i for i, file in enumerate(files) if not file.get("finished_before")]


def test_a_folder_is_one_cloud(survey, device, model, tmp_path):
    options = "--device", device.type, "--origin", "mean"
    make_cloud(0).write(tmp_path / "in/empty.laz")
    tool(*survey, *options, "--output-format", "npy", "--features", "--tile-points", 3000)
    found = np.concatenate([np.load(path) for path in sorted((tmp_path / "out").glob("*.npy"))])
    assert_same_scores(found, scores_of(model, tmp_path / "whole.laz", *options)[0])
    alone = scores_of(model, tmp_path / "in/00.laz", "--device", device.type)[0]
    assert (alone.argmax(1) != found[: len(alone)].argmax(1)).any()


def test_a_run_resumes_and_trusts_no_outdated_output(survey, model, tmp_path):
    out, everything = tmp_path / "out", list(range(9))
    assert tool(*survey, "--dry-run")["pending"] == 9
    assert not out.exists()
    assert len(run_again(survey, "--part", "2/3")) == 3
    assert len(run_again(survey)) == 6
    expected = files_in(out)
    assert expected.keys() == files_in(tmp_path / "in").keys()
    assert run_again(survey) == []

    (out / "02.laz").unlink()
    (out / "03.laz").write_bytes(expected["03.laz"][:-9])
    (out / ".voxconv/04.laz.json").write_text("{")
    (out / ".04.laz.part").write_text("what a killed run left")
    assert run_again(survey) == [2, 3, 4]
    assert files_in(out) == expected
    assert not list(out.rglob("*.part"))

    corner = tmp_path / "in/00.laz"
    before = corner.stat()
    corner.write_bytes(corner.read_bytes())
    os.utime(corner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_again(survey) == [0, 1, 3, 4]
    (tmp_path / "in/08.laz").unlink()
    assert run_again(survey) == [4, 5, 7]
    assert run_again(survey, "--class-codes", "1,2,3") == everything[:8]
    save_model(model, seed=1)
    assert run_again(survey, "--class-codes", "1,2,3") == everything[:8]


def test_a_damaged_file_fails_its_neighbours_too(survey, tmp_path):
    data = bytearray((path := tmp_path / "in/01.las").read_bytes())
    data[179:187] = np.float64(laspy.read(path).header.maxs[0] - 0.1).tobytes()
    path.write_bytes(data)
    report = tool(*survey, code=3)
    assert sorted(files_in(tmp_path / "out")) == ["06.laz", "07.laz", "08.laz"]
    assert all("outside the bounds in its header" in file["error"] for file in report["files"][:6])


def test_every_bad_header_is_named_before_anything_is_written(survey, tmp_path):
    data = bytearray((path := tmp_path / "in/01.las").read_bytes())
    data[179:227] = bytes(48)
    path.write_bytes(data)
    os.truncate(tmp_path / "in/08.laz", 5000)
    (tmp_path / "in/old.laz").mkdir()
    done = subprocess.run([sys.executable, "-m", "voxconv", *survey], capture_output=True, text=True)
    assert (done.returncode, re.findall(r"\w+\.la[sz]", done.stderr)) == (3, ["08.laz", "01.las"])
    assert not files_in(tmp_path / "out")


def test_a_lake_is_not_taken_for_another_scale(tmp_path):
    model = save_model(tmp_path / "model", feature_ranges=[[0, 6.5], [0, 2]])
    cloud = make_cloud(30_000, 60, epsg=None)
    cloud.intensity = np.where(np.array(cloud.X) < 4500, cloud.intensity % 200, cloud.intensity)
    for name, code in (("lake", 0), ("bytes", 3)):
        cloud.write(file := tmp_path / f"{name}.las")
        (tmp_path / name).mkdir()
        for i in range(4):
            cloud[np.array(cloud.X) // 1500 == i].write(tmp_path / name / f"{i}.las")
        for arguments in ([file], [file, "--tile-points", 5000], [tmp_path / name]):
            report = tool("run", model, *arguments, code=code)
            assert ("'intensity' spans" in report.get("error", "")) == bool(code)
        cloud.intensity %= 200
    fine = save_model(tmp_path / "model", grid={"size": 0.001})
    assert "another unit" in tool("run", fine, tmp_path / "lake", code=3)["error"]


def test_what_is_no_survey_is_refused(survey, model, tmp_path):
    assert "own folder" in tool(*survey, "-o", tmp_path / "in", "--output-format", "las", code=2)["error"]
    (tmp_path / "empty").mkdir()
    assert "no .las or .laz file" in tool("run", model, tmp_path / "empty", code=3)["error"]
    assert "for a survey" in tool("run", model, tmp_path / "whole.laz", "--part", "1/2", code=2)["error"]
    make_cloud(5, epsg=32633).write(tmp_path / "in/other.laz")
    assert "a survey has one" in tool(*survey, code=3)["error"]
    make_cloud(5, epsg="EPSG:32632+8228").write(tmp_path / "in/other.laz")
    assert "other units" in tool(*survey, code=3)["error"]
    (tmp_path / "in/other.laz").write_text("<html>")
    assert "other.laz" in tool(*survey, code=3)["error"]
    assert not files_in(tmp_path / "out")


def test_a_terminal_gets_a_progress_bar(survey):
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "voxconv", *survey], stderr=terminal, stdout=subprocess.DEVNULL, check=True
    )
    os.close(terminal)
    assert b"read 100%, run 100%, written 100%" in os.read(screen, 2**16)
    os.close(screen)


# A part is over too soon to be caught from outside. So the first one names its worker, and waits for its end.
HOLD_FIRST_PART = """
import contextlib, os, sys
if "--part" in sys.orig_argv:
    with contextlib.suppress(FileExistsError):
        os.symlink(str(os.getppid()), os.path.join(os.path.dirname(__file__), "worker"))
        os.read(0, 1)
"""


def test_four_workers_give_the_files_of_one_whatever_befalls_them(survey, tmp_path):
    tool(*survey[:3], "-o", tmp_path / "one", "--device", "cpu", "--origin", "mean")
    arguments = *survey[1:], "--workers", "4", "--origin", "mean"
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    assert "File too large" in tool(*arguments, module="voxconv.survey", code=4, preexec_fn=full)["error"]

    (tmp_path / "sitecustomize.py").write_text(HOLD_FIRST_PART)
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    driver = psutil.Popen([sys.executable, "-m", "voxconv.survey", *arguments], env=environment)
    listening, killed = set(), False
    while driver.poll() is None:
        is_held = (tmp_path / "worker").is_symlink()
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                listening |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        if is_held and not killed:
            psutil.Process(int(os.readlink(tmp_path / "worker"))).kill()
            killed = True
        time.sleep(0.02)
    assert (driver.returncode, killed, listening) == (0, True, {"127.0.0.1"})
    assert files_in(tmp_path / "out") == files_in(tmp_path / "one")
    assert not list(tmp_path.rglob("*.part"))


def test_a_given_scheduler_runs_the_survey(survey, tmp_path):
    from voxconv.survey._cluster import local_cluster

    with local_cluster(1, "cpu") as cluster:
        report = tool(*survey[1:], "--scheduler", cluster.scheduler_address, module="voxconv.survey")
    assert (len(report["files"]), report["failed"], run_again(survey)) == (9, 0, [])


def test_a_worker_that_falls_back_to_the_cpu_says_why(survey):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    alone = tool(*survey[:3], "-o", f"{survey[4]}-alone", env=environment)
    command = sys.executable, "-m", "voxconv.survey", *survey[1:5], "--workers", "1"
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    assert said.count(f"have ended, this one on {alone['device_name']} ({alone['no_gpu_reason']})\n") == 6


def test_the_example_learns_the_ground(model, pytestconfig, tmp_path):
    for seed in range(2):
        cloud = make_cloud(4000, 40, epsg=2263, unit=1200 / 3937, seed=seed)
        cloud.Z = cloud.X // 10 + np.where(np.arange(4000) % 2, 0, 200 + 5 * (cloud.Z - cloud.X // 10))
        cloud.classification = 5 - 3 * (np.arange(4000) % 2)
        cloud.return_number = cloud.number_of_returns = np.ones(4000, "u1")
        cloud.write(tmp_path / f"{seed}.laz")
    example = pytestconfig.rootpath / "examples/train_ground.py"
    printed = run(
        sys.executable,
        example,
        model,
        tmp_path / "0.laz",
        "--test",
        tmp_path / "1.laz",
        "--steps",
        60,
        "--points",
        1000,
    )
    assert float(re.search(r"IoU (\S+)", printed)[1]) > 0.9
    tool("run", model, tmp_path / "1.laz", "-o", tmp_path / "out.laz", "--tile-points", 1000)
    assert set(np.unique(laspy.read(tmp_path / "out.laz").classification)) == {1, CODES[0]}
