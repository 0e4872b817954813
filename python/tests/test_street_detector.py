"""The examples that train and score the street detector, and the model that is shipped."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import torch
from programs import program, run

from voxconv import boxes

EXAMPLES = Path(__file__).parents[2] / "examples"
SHIPPED = EXAMPLES / "street_detector.safetensors"


def test_a_trained_model_is_exported(device, tmp_path):
    small = "--steps", 2, "--scans", 1, "--test-scans", 1, "--points", 5000, "--batch-size", 1
    machine = "--simulator", program("examples/simulate_scan"), "--device", device
    printed = run(sys.executable, EXAMPLES / "train_detector.py", tmp_path / "model", *small, *machine)
    assert re.search(r"have [1-9]\d* vehicles", printed)
    described = json.loads(run(program("voxconv"), "inspect", tmp_path / "model", "--json"))
    assert (described["classes"], described["outputs"][0]["rows"]) == (["vehicle"], "boxes")


def test_the_shipped_model_finds_the_simulators_vehicles(device, tmp_path):
    scan, labels, true, found = (tmp_path / name for name in ("scan.bin", "labels", "true", "found.json"))
    run(program("examples/simulate_scan"), scan, 3, labels, true)
    run(program("voxconv"), "run", SHIPPED, scan, "-o", found, "--device", device.type)
    vehicles = torch.from_numpy(np.fromfile(true, "f4").reshape(-1, 7))
    ours = [[*box["center"], *box["size"], box["yaw"]] for box in json.loads(found.read_bytes())["boxes"]]
    right = int((boxes.boxes_iou3d(torch.tensor(ours), vehicles) > 0.5).any(0).sum())
    assert right >= max(10, 0.8 * len(ours))
    assert SHIPPED.stat().st_size < 2_000_000

    # Each vehicle's points lie in its box, but for the wheels' 7 cm and the sensor's noise.
    points = torch.from_numpy(np.fromfile(scan, "f4").reshape(1, -1, 4)[..., :3])
    vehicles[:, 3:6] += 0.3
    vehicles[:, 2] -= vehicles[:, 5] / 2
    holders = boxes.points_in_boxes_part(points, vehicles[None])[0].numpy()
    assert holders[np.fromfile(labels, "u1") == 2].min() >= 0


def test_boxes_are_scored_against_instances(tmp_path):
    # A car, a moving one, a car with few points, a car out of reach, and a building.
    things = (
        (10 | 1 << 16, 0, 30),
        (252 | 2 << 16, 10, 30),
        (10 | 3 << 16, 20, 5),
        (10 | 4 << 16, 60, 30),
        (50, 30, 30),
    )
    labels, x, counts = np.array(things).T
    np.repeat(labels, counts).astype("<u4").tofile(tmp_path / "labels")
    (np.repeat(x, counts)[:, None] * [1, 0, 0, 0] + [1, 1, 0, 0]).astype("f4").tofile(tmp_path / "scan")
    found = [
        {"center": [x, 0, 0], "size": [4, 1, 1], "yaw": yaw, "score": 1}
        for x, yaw in ((0, 0.8), (0, 0.8), (10, -0.8), (20, 0.8), (30, 0.8))
    ]
    (tmp_path / "found").write_text(json.dumps({"boxes": found}))
    printed = run(
        sys.executable,
        EXAMPLES / "score_boxes.py",
        *(tmp_path / name for name in ("found", "scan", "labels")),
    )
    assert "found 1 of 2 vehicles, with 3 wrong boxes" in printed
