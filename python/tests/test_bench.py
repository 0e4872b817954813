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

from comparison import native, processes, reference, tables, timing, worker  # noqa: E402
from comparison.cases import Case, SceneSpec, Setup, list_cases  # noqa: E402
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


def bench(tmp_path, *arguments):
    run(program("bench/voxconv_bench"), *arguments, "--repeats=1", "--tsv", tmp_path / "t")
    return read_tsv(tmp_path / "t")


def test_every_operator_passes_its_check(cloud, tmp_path):
    names = run(program("bench/voxconv_bench"), "--help").partition("Operators:")[2].split()
    rows = bench(
        tmp_path, f"{cloud}:0.5:3", "--operators=all", "--dtypes=f16,bf16,f32,f64", "--channels=3,35,96"
    )
    assert [row["piece"] for row in rows] == names * 12 and "layer_norm_grad" in names


def test_operators_are_chosen_by_the_start_of_their_names(cloud, tmp_path):
    rows = bench(tmp_path, f"{cloud}:0.5", "--operators=gather,global_max_", "--channels=8")
    assert [row["piece"] for row in rows] == ["global_max_grad", "gather", "gather_grad"]


@pytest.mark.parametrize(("axes", "copies"), [(4, 3), (6, 1)])
def test_maps_in_more_axes(cloud, tmp_path, axes, copies):
    bench(tmp_path, f"{cloud}:0.5:2", f"--axes={axes}", "--voxels", tmp_path / "voxels")
    cells = np.fromfile(tmp_path / "voxels", np.int32).reshape(-1, 1 + axes)
    steps = np.abs(cells[:, None] - cells)
    pairs = ((steps[..., 0] == 0) & (steps.max(2) <= 1)).sum()
    flat = bench(tmp_path, f"{cloud}:0.5:2", "--channels=1")[0]
    row = bench(tmp_path, f"{cloud}:0.5:2", f"--axes={axes}")[0]
    assert (row["measure"], int(row["axes"]), int(row["pairs"])) == ("map", axes, pairs)
    assert pairs > len(cells) == copies * int(flat["voxels"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.bin:0"],
        ["a.bin:0.1:0"],
        ["--layers", "--backward"],
        ["--operators=pool,nothing"],
        ["--operators=all", "--channels=8:16"],
        ["--operators=all", "--network"],
        ["--axes=5"],
        ["--axes=4", "--network"],
        ["--axes=6", "--kernel=7"],
    ],
)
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
    tests = ["forward", "fresh", "backward", "network", "training", "operators"]
    text, results = compare(
        tmp_path, f"two={cloud}:0.5:2", "--channels", 8, "--engines", "c", "pytorch", "--tests", *tests
    )
    absent = {("c", "training"), ("pytorch", "operators")}
    timed = {(r.engine, r.test) for r in results if r.microseconds > 0 and r.scene == "two"}
    assert timed == {(engine, test) for engine in ("c", "pytorch") for test in tests} - absent
    assert "two, C = 8, instance_norm_grad" in text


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

    case = Case(test, "f32", SceneSpec.parse(f"{cloud}:0.5:2"), channels)
    setup = Setup((case,), False, 1, program("."), tmp_path)
    native.write_voxels(setup, case.scene)
    reference.write_references(setup)
    outcome = worker.measure(setup, Mirrored, case, "")
    assert outcome.note.startswith("wrong result") and outcome.error < 1e-3 and not outcome.microseconds


def test_tf32_does_not_pass_for_fp32(cloud, tmp_path):
    class Rounded(worker.load_engine("pytorch")):
        def arrange(self, weights):
            return super().arrange(weights).half().float()

    case = Case("forward", "f32", SceneSpec.parse(f"{cloud}:0.5"), 8)
    setup = Setup((case,), False, 1, program("."), tmp_path)
    native.write_voxels(setup, case.scene)
    reference.write_references(setup)
    assert worker.measure(setup, Rounded, case, "").note.startswith("wrong result")


def test_types_and_widths_can_be_chosen():
    scenes = [SceneSpec.parse("one"), SceneSpec.parse("many:1:4")]

    def listed(*arguments):
        return [(c.test, c.dtype, c.scene.batch, c.channels) for c in list_cases(*arguments)]

    assert listed(["operators"], scenes, None, None) == [("operators", t, 4, 128) for t in ("f16", "f32")]
    assert listed(["forward", "network"], scenes[:1], ["tf32", "f32"], [8]) == [
        (test, dtype, 1, width)
        for dtype in ("f32", "tf32")
        for test, width in (("network", 0), ("forward", 8))
    ]


def test_tf32_gets_a_process_of_its_own(cloud, tmp_path):
    cases = list_cases(["forward"], [SceneSpec.parse(f"{cloud}:0.5")], ["tf32", "f32"], [4, 8])
    setup = Setup(cases, False, 1, program("."), tmp_path)
    native.write_voxels(setup, cases[0].scene)
    reference.write_references(setup)
    engine = processes.EngineProcess(setup, "pytorch")
    engine.wait_until_ready(120)
    turn = [(engine._child, outcome) for _, _, outcome in engine.take_turn(120)]
    assert all(outcome.microseconds for _, outcome in turn)
    assert turn[0][0] is turn[1][0] is not turn[2][0] is turn[3][0]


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


def test_types_get_tables_of_their_own_and_operators_a_ratio_to_the_floor(tmp_path):
    base = Result(device="GPU", engine="c", test="operators", scene="s", channels=8, floor_microseconds=4)
    with (tmp_path / "t").open("w") as file:
        writer = ResultWriter(file)
        for dtype, operator, microseconds in ("f16", "a", 6), ("f16", "b", 8), ("f32", "a", 12):
            writer.write(replace(base, dtype=dtype, operator=operator, microseconds=microseconds))
    lines = tables.markdown(read_results([tmp_path / "t"])).splitlines()
    assert [line.split("|")[4].strip() for line in lines if "C = 8" in line] == ["1.50", "2.00", "3.00"]


def test_chart(two_runs, tmp_path):
    pytest.importorskip("matplotlib")
    run(sys.executable, BENCH / "summarize.py", *two_runs, "--chart", tmp_path / "chart.svg")
    assert "4.0\N{MULTIPLICATION SIGN}" in (tmp_path / "chart.svg").read_text()
