"""Scores the boxes from `voxconv run` against the vehicles that SemanticKITTI labels in that scan.

    build/voxconv run examples/street_detector.safetensors 000000.bin -o 000000.json
    python examples/score_boxes.py 000000.json 000000.bin 000000.label

The labels have instances and no boxes. So a box finds a vehicle if, with 0.25 m added on every side, it holds
over half of the vehicle's points and no better box does. A vehicle counts if it has 20 points within the
detector's reach. A box that finds another is neither right nor wrong.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from score_semantickitti import GROUPS

MARGIN, REACH, LEAST_POINTS = 0.25, 51.2, 20


def holds(box: dict[str, Any], points: NDArray[np.float32]) -> NDArray[np.bool_]:
    cos, sin = np.cos(box["yaw"]), np.sin(box["yaw"])
    local = (points - box["center"]) @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return np.asarray(np.all(np.abs(local) <= np.divide(box["size"], 2) + MARGIN, axis=1))


def score(found: Path, scan: Path, labels: Path) -> None:
    points, published = np.fromfile(scan, "<f4").reshape(-1, 4)[:, :3], np.fromfile(labels, "<u4")
    if len(points) != len(published):
        raise ValueError(f"{scan} has {len(points)} points, but {labels} has {len(published)}")
    on_vehicle = np.isin(published & 0xFFFF, GROUPS["vehicle"]) & np.all(
        np.abs(points[:, :2]) < REACH, axis=1
    )
    left = {label: points[on_vehicle & (published == label)] for label in np.unique(published[on_vehicle])}
    wanted, right, wrong = sum(len(own) >= LEAST_POINTS for own in left.values()), 0, 0
    for box in sorted(json.loads(found.read_bytes())["boxes"], key=lambda box: -box["score"]):
        matches = [label for label, own in left.items() if holds(box, own).mean() > 0.5]
        if matches:
            right += len(left.pop(max(matches, key=lambda label: len(left[label])))) >= LEAST_POINTS
        else:
            wrong += 1
    print(f"found {right} of {wanted} vehicles, with {wrong} wrong boxes")
    print(f"precision {right / max(right + wrong, 1):.3f}, recall {right / max(wanted, 1):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("boxes", "scan", "labels"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    try:
        score(options.boxes, options.scan, options.labels)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
