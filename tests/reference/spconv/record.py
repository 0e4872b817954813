"""Records a SECOND-style backbone from the installed spconv, for ../test_spconv.c.

    build/examples/simulate_scan street.bin
    python tests/reference/spconv/record.py street.bin tests/reference/spconv/second.safetensors

Needs spconv 2.2 or later (the CPU package will do), torch, numpy and safetensors.

Layer i is stored as `i.weight`, `i.bias`, its output before the ReLU `i.features`, and metadata `i.*`.
Only a strided layer has `i.indices`. The others have the rows of their input, or for an inverse layer those
that entered the latest strided layer not yet undone.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import spconv
import torch
from safetensors.torch import save_file
from spconv.pytorch import SparseConv3d, SparseConvTensor, SparseInverseConv3d, SubMConv3d
from spconv.pytorch.conv import SparseConvolution

# SECOND's grid for KITTI, as z, y, x. Its backbone takes one more slice in z than the points fill.
LOWER = (-3.0, -40.0, 0.0)
VOXEL = (0.1, 0.05, 0.05)
CELLS = (40, 1600, 1408)
EXTENT = (41, 1600, 1408)
# A wedge of the scan keeps the file small. It meets the grid's edge at x = 0.
HEADING, HALF_ANGLE = np.pi / 2, 0.15


def voxelize(scan: Path) -> SparseConvTensor:
    """Averages the x, y, z and reflectance of each voxel's points."""
    points = np.fromfile(scan, dtype="<f4").reshape(-1, 4)
    points = points[np.abs(np.arctan2(points[:, 1], points[:, 0]) - HEADING) < HALF_ANGLE]
    cells = np.floor((points[:, 2::-1] - LOWER) / VOXEL)
    inside = ((cells >= 0) & (cells < CELLS)).all(axis=1)
    voxels, rows, counts = np.unique(cells[inside], axis=0, return_inverse=True, return_counts=True)
    sums = np.zeros((len(voxels), 4))
    np.add.at(sums, rows.ravel(), points[inside])
    features = torch.from_numpy(sums / counts[:, None]).float()
    indices = torch.from_numpy(np.pad(voxels, ((0, 0), (1, 0)))).int().contiguous()
    return SparseConvTensor(features, indices, list(EXTENT), batch_size=1)


def backbone() -> list[SparseConvolution]:
    """SECOND's geometry with few channels, a pointwise layer, and the way back up."""
    return [
        SubMConv3d(4, 4, 3, padding=1),
        SparseConv3d(4, 5, 3, stride=2, padding=1, indice_key="a"),
        SubMConv3d(5, 4, 3, padding=1),
        SparseConv3d(4, 6, 3, stride=2, padding=1, indice_key="b"),
        SubMConv3d(6, 6, 3),
        SparseConv3d(6, 8, 3, stride=2, padding=(0, 1, 1), indice_key="c"),
        SubMConv3d(8, 8, 3, padding=1),
        SparseConv3d(8, 9, (3, 1, 1), stride=(2, 1, 1), indice_key="d"),
        SubMConv3d(9, 7, 1),
        SparseInverseConv3d(7, 8, (3, 1, 1), indice_key="d"),
        SparseInverseConv3d(8, 6, 3, indice_key="c"),
        SparseInverseConv3d(6, 4, 3, indice_key="b"),
        SparseInverseConv3d(4, 3, 3, indice_key="a"),
    ]


def axes(values: Iterable[int]) -> str:
    return ",".join(map(str, values))


def record(x: SparseConvTensor, layers: list[SparseConvolution], path: Path) -> None:
    tensors = {"indices": x.indices, "features": x.features}
    metadata = {"spconv": spconv.__version__, "D": "3", "extent": axes(x.spatial_shape)}
    finer: list[torch.Tensor] = []
    for i, layer in enumerate(layers):
        # Larger than spconv's initial weights, under which the biases would soon drown the signal.
        layer.weight.normal_(std=(0.5 / layer.in_channels) ** 0.5)
        y = layer(x)
        kind = "inverse" if layer.inverse else "submanifold" if layer.subm else "strided"
        if kind == "strided":
            finer.append(x.indices)
            tensors[f"{i}.indices"] = y.indices.clone()
        elif not torch.equal(y.indices, finer.pop() if layer.inverse else x.indices):
            raise RuntimeError(f"spconv changed the rows in layer {i}, which is {kind}")
        tensors |= {f"{i}.weight": layer.weight, f"{i}.bias": layer.bias, f"{i}.features": y.features}
        metadata |= {f"{i}.{key}": axes(getattr(layer, key)) for key in ("kernel_size", "stride", "padding")}
        metadata |= {f"{i}.kind": kind, f"{i}.extent": axes(y.spatial_shape)}
        x = y.replace_feature(y.features.relu())
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path, metadata)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path, help="a .bin file in KITTI's layout")
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    args = parser.parse_args()
    torch.manual_seed(0)
    # With several threads, spconv 2.3.8 on the CPU gets a few rows wrong, and others in each run.
    torch.set_num_threads(1)
    # The layers stay in training mode, since spconv's CPU package has no bias in the other.
    with torch.no_grad():
        record(voxelize(args.scan), backbone(), args.output)


if __name__ == "__main__":
    main()
