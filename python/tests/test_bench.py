"""bench/: voxconv_bench, compare.py and summarize.py."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from programs import program, run

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH))

from comparison import native, reference, tables, timing, worker  # noqa: E402
from comparison.cases import Case, SceneSpec, Setup  # noqa: E402
from comparison.results import Result, ResultWriter, read_results, read_tsv  # noqa: E402

# Stands in for spconv: it crashes on 8 channels, raises on 16, and gives its input back on others.
BAD_PEER = """
import os, types, torch
ConvAlgo = {"Native": 0}
def SparseConvTensor(features, *_):
    return types.SimpleNamespace(features=features)
class SubMConv3d(torch.nn.Identity):
    def forward(self, x):
        if x.features.shape[1] == 8:
            os._exit(9)
        assert x.features.shape[1] != 16, "too wide"
        return x
"""


@pytest.fixture
def cloud(tmp_path):
    """A wavy sheet around the origin, of about 500 voxels at 0.5 m."""
    ground = np.random.default_rng(0).uniform(-6, 6, (600, 2))
    np.save(tmp_path / "sheet.npy", np.c_[ground, np.sin(ground[:, 0])].astype(np.float32))
    return tmp_path / "sheet.npy"


def compare(tmp_path, *arguments):
    options = ["--build", program("."), "--tsv", tmp_path / "out.tsv", "--device", "cpu", "--threads", 1]
    return run(sys.executable, BENCH / "compare.py", *options, *arguments), read_results(
        [tmp_path / "out.tsv"]
    )


def test_layers_cover_the_network(cloud, tmp_path):
    run(program("bench/voxconv_bench"), f"{cloud}:0.5:2", "--layers", "--repeats=1", "--tsv", tmp_path / "t")
    counts = {row["piece"]: int(row["count"]) for row in read_tsv(tmp_path / "t")}
    assert [counts[f"all {kind}"] for kind in ("sets", "maps", "layers")] == [5, 14, 63]
    assert counts["conv L4 k3 bn add relu"] == 6


@pytest.mark.parametrize("arguments", [["a.bin:0"], ["a.bin:0.1:0"], ["--layers", "--backward"]])
def test_bad_command_lines(arguments):
    assert subprocess.run([program("bench/voxconv_bench"), *arguments], capture_output=True).returncode == 2


def test_comparing_without_a_gpu_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    earlier = tmp_path / "out.tsv"
    earlier.write_text("earlier results")
    command = [sys.executable, BENCH / "compare.py", "--build", program("."), "--tsv", earlier]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "--device cpu" in done.stderr and "Traceback" not in done.stderr
    assert earlier.read_text() == "earlier results"


def test_every_test_runs(cloud, tmp_path):
    tests = ["forward", "fresh", "backward", "network", "training"]
    _, results = compare(
        tmp_path, f"two={cloud}:0.5:2", "--channels", 8, "--engines", "c", "pytorch", "--tests", *tests
    )
    timed = {(r.engine, r.test) for r in results if r.microseconds > 0 and r.scene == "two"}
    assert timed == {(engine, test) for engine in ("c", "pytorch") for test in tests} - {("c", "training")}


def test_a_failing_peer_costs_one_case_at_a_time(cloud, tmp_path, monkeypatch):
    (tmp_path / "spconv").mkdir()
    for name, text in ("__init__", ""), ("constants", ""), ("pytorch", BAD_PEER):
        (tmp_path / "spconv" / f"{name}.py").write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    text, results = compare(tmp_path, f"{cloud}:0.5", "--channels", 8, 16, 24, "--engines", "spconv", "c")
    crashed, raised, wrong, *ours = results
    assert "status 9" in crashed.note and "too wide" in raised.note and "wrong result" in wrong.note
    assert [r.microseconds > 0 for r in results] == [False] * 3 + [True] * 3
    assert {r.engine for r in ours} == {"c"} and "Failures" in text


@pytest.mark.parametrize(("test", "channels"), [("backward", 8), ("training", 0)])
def test_wrong_weight_gradients_are_noticed(cloud, tmp_path, test, channels):
    class Mirrored(worker.load_engine("pytorch")):
        def convolution(self, weights, window):
            layer = super().convolution(weights, window)
            layer.kernel.register_hook(lambda gradient: gradient.flip(0))
            return layer

    case = Case(test, SceneSpec.parse(f"{cloud}:0.5:2"), channels)
    setup = Setup((case,), False, 1, program("."), tmp_path)
    native.write_voxels(setup, case.scene)
    reference.write_references(setup)
    outcome = worker.measure(setup, Mirrored, case, "")
    assert outcome.note.startswith("wrong result") and outcome.error < 1e-3 and not outcome.microseconds


def test_busy_time_counts_overlaps_once():
    assert timing.busy_time([(100, 10), (105, 10), (200, 10), (202, 3), (300, 50), (400, 50)], 3) == 15
    assert timing.busy_time([(0, 10), (20, 10), (40, 10)], 2) == 15


@pytest.fixture
def two_runs(tmp_path):
    """voxconv is 2 and 8 times as fast as the fastest peer, once the second file replaces a time."""
    base = Result(device="GPU", test="forward", dtype="f16", scene="s")
    first = [("c", 32, 99), ("c", 64, 10), ("spira", 32, 30), ("spira", 32, 20), ("spira", 64, 0)]
    first += [("spconv", 32, 25), ("spconv", 64, 80)]
    for name, rows in ("first", first), ("second", [("c", 32, 10)]):
        with (tmp_path / name).open("w") as file:
            writer = ResultWriter(file)
            for engine, channels, microseconds in rows:
                writer.write(replace(base, engine=engine, channels=channels, microseconds=microseconds))
    return tmp_path / "first", tmp_path / "second"


def test_ratios_are_to_the_fastest_correct_peer(two_runs):
    (section,) = tables.list_sections(read_results(two_runs))
    assert section.ratios("c") == [2, 8]
    last = run(sys.executable, BENCH / "summarize.py", *two_runs).splitlines()[-1]
    assert [cell.strip() for cell in last.split("|")[3:6]] == ["2 of 2", "4.00", "2.00"]


def test_chart(two_runs, tmp_path):
    pytest.importorskip("matplotlib")
    run(sys.executable, BENCH / "summarize.py", *two_runs, "--chart", tmp_path / "chart.svg")
    assert "4.0\N{MULTIPLICATION SIGN}" in (tmp_path / "chart.svg").read_text()
