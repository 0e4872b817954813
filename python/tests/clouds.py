"""Small random inputs."""

import torch

import voxconv.minkowski as ME


def random_coordinates(rows=60, dims=3, batch_size=2, span=4, stride=1, seed=0):
    """Distinct shuffled int32 rows, at most `rows`, within `span` cells of the origin."""
    generator = torch.Generator().manual_seed(seed)
    batch = torch.randint(batch_size, (rows, 1), generator=generator)
    cells = torch.randint(-span, span, (rows, dims), generator=generator)
    distinct = torch.cat((batch, cells * stride), 1).unique(dim=0)
    return distinct[torch.randperm(len(distinct), generator=generator)].int()


def random_tensor(device, channels=3, dtype=torch.float32, stride=1, manager=None, **layout):
    """A SparseTensor whose features are a leaf with a gradient."""
    coordinates = random_coordinates(stride=stride, **layout).to(device)
    features = torch.randn(len(coordinates), channels, dtype=dtype).to(device).requires_grad_()
    return ME.SparseTensor(features, coordinates, tensor_stride=stride, coordinate_manager=manager)


def with_features(tensor, features):
    return ME.SparseTensor(
        features, coordinate_map_key=tensor.coordinate_map_key, coordinate_manager=tensor.coordinate_manager
    )


def by_coordinate(tensor):
    """{(batch, x, ...): [features]}"""
    return dict(zip(map(tuple, tensor.C.tolist()), tensor.F.tolist(), strict=True))


def random_field(device, channels=4, rows=200, dims=3, batch_size=2, span=4, seed=0, **options):
    generator = torch.Generator().manual_seed(seed)
    batch = torch.arange(rows)[:, None] % batch_size
    positions = (torch.rand(rows, dims, generator=generator) * 2 - 1) * span
    features = torch.randn(rows, channels, generator=generator)
    return ME.TensorField(features.to(device), torch.cat((batch, positions), 1).to(device), **options)
