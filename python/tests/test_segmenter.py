"""The examples that train, export and score the street segmenter."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import program, run
from torchrun import TORCHRUN

EXAMPLES = Path(__file__).parents[2] / "examples"


def train(model, device, *options, launcher=()):
    small = "--scans", 2, "--test-scans", 1, "--points", 2000, "--batch-size", 1
    machine = "--simulator", program("examples/simulate_scan"), "--device", device
    return run(sys.executable, *launcher, EXAMPLES / "train_segmenter.py", model, *small, *machine, *options)


def test_a_trained_model_runs_in_the_tool_and_is_scored(device, tmp_path):
    model, scan, ply, labels = (tmp_path / name for name in ("model", "scan.bin", "scan.ply", "scan.label"))
    printed = train(model, device, "--steps", 30)
    assert float(re.search(r"ground +(\S+)", printed)[1]) > 0.7
    assert model.stat().st_size < 2_000_000

    run(program("examples/simulate_scan"), scan, 0, labels)
    sample = np.random.default_rng(0).permutation(labels.stat().st_size)[:2000]
    true = np.fromfile(labels, "u1")[sample]
    np.fromfile(scan, "f4").reshape(-1, 4)[sample].tofile(scan)
    for out in (ply, tmp_path / "scan.npy"):
        run(program("voxconv"), "run", model, scan, "-o", out, "--device", device.type)
    found = np.load(tmp_path / "scan.npy")

    # Terrain with an instance number, building, a moving car, and two classes that are not scored.
    np.array([72 | 5 << 16, 50, 252, 0, 51], "<u4")[true].tofile(labels)
    found, true = found[true < 3], true[true < 3]
    iou = np.mean((found == true)[(found == 0) | (true == 0)])
    scores = run(sys.executable, EXAMPLES / "score_semantickitti.py", ply, labels)
    assert iou > 0.7
    assert re.search(rf"ground +{np.sum(true == 0)} +{iou:.3f}\n", scores)


@pytest.mark.parametrize(("limit", "steps"), [(("--steps", 3), 3), (("--seconds", 0), 1)])
def test_two_processes_stop_together(tmp_path, limit, steps):
    printed = train(tmp_path / "model", "cpu", *limit, launcher=TORCHRUN)
    assert printed.count(f"steps taken: {steps}\n") == 1
    described = json.loads(run(program("voxconv"), "inspect", tmp_path / "model", "--json"))
    assert described["classes"] == ["ground", "building", "vehicle", "pole", "vegetation"]
