"""Hybrid kernels, and the depthwise layer."""

import pytest
import torch
from clouds import random_tensor

import voxconv.minkowski as ME

CUBE, CROSS, CUSTOM = ME.RegionType


@pytest.mark.parametrize("region", [CUBE, CUSTOM])
def test_a_hybrid_kernel(device, region):
    kernel = ME.KernelGenerator(3, region_type=region, axis_types=[CUBE, CUBE, CROSS], dimension=3)
    layer = ME.MinkowskiConvolution(1, 1, kernel_generator=kernel, dimension=3).to(device)
    torch.nn.init.ones_(layer.kernel)
    coordinates = torch.IntTensor([[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1]])
    x = ME.SparseTensor(torch.tensor([[1.0], [2], [4]]), coordinates, device=device)
    assert (len(layer.kernel), layer(x).F.flatten().tolist()) == (11, [3, 7, 6])


def test_hybrid_offsets_have_the_order_of_old_checkpoints():
    kernel = ME.KernelGenerator([3, 3, 2], axis_types=[CROSS, CUBE, CUBE], dimension=3)
    cube = [[0, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, 1], [0, -1, 1], [0, 1, 1]]
    assert kernel.region_offsets.tolist() == [*cube, [-1, 0, 0], [1, 0, 0]]
    region, offsets, volume = ME.convert_region_type(CUBE, 4, [3, 3, 2], 2, 3, None, kernel.axis_types, 3)
    assert (region, volume) == (CUSTOM, 8) and torch.equal(offsets, 6 * kernel.region_offsets)
    assert ME.get_kernel_volume(CUBE, [3] * 4, None, [CUBE] * 3 + [CROSS], 4) == 29


@pytest.mark.parametrize("axis_types", [[CUBE], [CUBE, CUSTOM]])
def test_wrong_axis_types_are_refused(axis_types):
    with pytest.raises(ValueError, match="for each of 2 axes"):
        ME.KernelGenerator(3, axis_types=axis_types, dimension=2)


def test_depthwise_is_channelwise(device):
    mode = ME.ConvolutionMode.DEFAULT
    layer = ME.MinkowskiDepthwiseConvolution(3, 3, 2, 1, True, None, mode, 3, False).to(device)
    assert (layer.kernel.shape, layer.bias.shape) == ((27, 3), (1, 3))
    same = ME.MinkowskiChannelwiseConvolution(3, 3, 2, bias=True, dimension=3).to(device)
    same.load_state_dict(layer.state_dict())
    x = random_tensor(device)
    assert torch.equal(layer(x, coordinates=None).F, same(x).F)
    bare = ME.MinkowskiDepthwiseConvolutionFunction.apply(
        x.F, layer.kernel, layer.kernel_generator, mode, x.coordinate_map_key, None, x.coordinate_manager
    )
    torch.testing.assert_close(bare + layer.bias, same(x).F)
