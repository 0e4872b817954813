"""Scores a PLY from `voxconv run` with the street segmenter against SemanticKITTI's labels for that scan.

    build/voxconv run examples/street_segmenter.safetensors 000000.bin -o 000000.ply
    python examples/score_semantickitti.py 000000.ply 000000.label

Points whose published class is in none of the five groups, such as fences, people and unlabelled points, are
left out. A point that the tool dropped counts as missed.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# SemanticKITTI's classes, by the numbers in its files. Those from 252 on are moving.
GROUPS = {
    "ground": [40, 44, 48, 49, 60, 72],  # road, parking, sidewalk, other-ground, lane-marking, terrain
    "building": [50],
    "vehicle": [10, 13, 16, 18, 20, 252, 256, 257, 258, 259],  # car, bus, on-rails, truck, other-vehicle
    "pole": [80, 81],  # pole, traffic-sign
    "vegetation": [70, 71],  # vegetation, trunk
}


def read_predictions(path: Path) -> NDArray[np.int32]:
    """Each point's place in GROUPS, or -1."""
    header, _, body = path.read_bytes().partition(b"end_header\n")
    text = header.decode(errors="replace")
    if re.findall(r"^comment label \d+ (.*)$", text, re.MULTILINE) != list(GROUPS):
        raise ValueError(f"{path} is not from `voxconv run` with the classes {', '.join(GROUPS)}")
    types = {"double": "<f8", "float": "<f4", "int": "<i4", "uchar": "u1"}
    columns = [
        (name, types[kind]) for kind, name in re.findall(r"^property (\w+) (\w+)$", text, re.MULTILINE)
    ]
    return np.frombuffer(body, np.dtype(columns))["label"]


def score(ply: Path, labels: Path) -> None:
    predicted = read_predictions(ply)
    published = np.fromfile(labels, "<u4") & 0xFFFF  # The high half is the instance.
    if len(predicted) != len(published):
        raise ValueError(f"{ply} has {len(predicted)} points, but {labels} has {len(published)}")
    members = [np.isin(published, classes) for classes in GROUPS.values()]
    scored = np.any(members, axis=0)
    print(f"{scored.sum()} of {len(scored)} points are scored\n{'class':<11}{'points':>7}{'IoU':>7}")
    for label, (name, true) in enumerate(zip(GROUPS, members, strict=True)):
        found = (predicted == label) & scored
        union = (found | true).sum()
        iou = f"{(found & true).sum() / union:.3f}" if union else "none"
        print(f"{name:<11}{true.sum():>7}{iou:>7}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ply", type=Path)
    parser.add_argument("labels", type=Path)
    options = parser.parse_args()
    try:
        score(options.ply, options.labels)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
