"""Pickles a model and tensors, with their results, for ../test_released.py. Run it with a released version.

python record.py 0.1.0.pt
"""

import sys

import torch

import voxconv.minkowski as ME

torch.manual_seed(0)
cross = ME.KernelGenerator(3, region_type=ME.RegionType.HYPER_CROSS, dimension=2)
down = torch.nn.Sequential(
    ME.MinkowskiConvolution(2, 2, kernel_generator=cross, bias=True),
    ME.MinkowskiSyncBatchNorm(2),
    ME.MinkowskiStackSum(ME.MinkowskiInstanceNorm(2), ME.MinkowskiLinear(2, 2)),
    ME.MinkowskiMaxPooling(2, 2, dimension=2),
)
up = torch.nn.Sequential(
    ME.MinkowskiConvolutionTranspose(2, 2, 2, 2, dimension=2), ME.MinkowskiBatchNorm(2), ME.MinkowskiELU()
)
points = torch.cat((torch.arange(24)[:, None] % 2, torch.rand(24, 2) * 4), 1)
field = ME.TensorField(torch.randn(24, 2), points)
merged = ME.SparseTensor(field.F, points.int(), quantization_mode=ME.SparseTensorQuantizationMode.MAX_POOL)
with torch.no_grad():
    coarse = down.eval()(field.sparse())
    results = coarse.C, coarse.F, up.eval()(coarse).slice(field).F, merged.C, merged.F
torch.save((down, up, field, coarse, merged, cross, results), sys.argv[1])
