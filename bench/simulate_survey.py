"""Writes a LAZ file of hills and trees, scanned in strips with 10 points to a square metre.

python bench/simulate_survey.py survey.laz 30e6
"""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor

import laspy
import numpy as np

DENSITY, STRIP, AT_ONCE, THREADS = 10, 400, 2_000_000, 8


def simulate(header: laspy.LasHeader, first: int, count: int, length: float) -> laspy.ScaleAwarePointRecord:
    random, number = np.random.default_rng(first), np.arange(first, first + count)
    in_a_line, lines = round(STRIP * DENSITY**0.5), round(length * DENSITY**0.5)
    line, across = np.divmod(number, in_a_line)
    x = line % lines / DENSITY**0.5 + random.normal(0, 0.03, count)
    y = line // lines * STRIP + across / DENSITY**0.5 + random.normal(0, 0.03, count)
    crowns = np.maximum(np.sin(x / 3) * np.sin(y / 3) + np.sin(x / 90 + y / 130) - 0.5, 0)
    heights = 15 * crowns * random.random(count) * (random.random(count) < 0.7)
    points = laspy.ScaleAwarePointRecord.zeros(count, header=header)
    points.x, points.y = x + header.offsets[0], y + header.offsets[1]
    points.z = 500 + 30 * np.sin(x / 200) * np.cos(y / 170) + heights + random.normal(0, 0.02, count)
    points.intensity, points.gps_time = random.integers(900, 1400, count), number / 5e5
    points.return_number, points.number_of_returns = np.ones(count, "u1"), 1 + (heights > 2).astype("u1")
    points.classification = np.where(heights > 0, 5, 2)
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    parser.add_argument("points", type=lambda text: int(float(text)))
    options = parser.parse_args()
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = np.full(3, 0.01), np.array([500_000.0, 5_200_000, 0])
    with laspy.open(options.output, "w", header=header) as writer, ThreadPoolExecutor(THREADS) as pool:
        starts = range(0, options.points, AT_ONCE)
        for group in range(0, len(starts), THREADS):
            for points in pool.map(
                lambda first: simulate(
                    header, first, min(AT_ONCE, options.points - first), math.sqrt(options.points / DENSITY)
                ),
                starts[group : group + THREADS],
            ):
                writer.write_points(points)


if __name__ == "__main__":
    main()
