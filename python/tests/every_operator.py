"""Every operator, as a function of a tensor and of the parameters that it needs."""

import torch
from clouds import with_features

import voxconv.minkowski as ME

Mode = ME.SparseTensorQuantizationMode
CHANNELS = 2
HYBRID = [ME.RegionType.HYPER_CUBE, ME.RegionType.HYPER_CROSS]


def _other(x):
    """Features that depend on x's, on voxels that overlap its own."""
    shifted = x.C + x.C.new_tensor([0, 1, 0])
    return ME.SparseTensor(x.F.sin() + 2, shifted, coordinate_manager=x.coordinate_manager)


def _field(x, mode=Mode.UNWEIGHTED_AVERAGE):
    points = x.C * x.C.new_tensor([1, 0.5, 0.5], dtype=torch.float64)
    points[:, 1:] += 0.2
    return ME.TensorField(x.F, points, quantization_mode=mode)


def _there_and_back(x, way):
    field = _field(x)
    return getattr(field.sparse(), way)(field)


def _pairs(x):
    """Rows and columns of a sparse matrix [3, N], with repeats."""
    entries = torch.arange(2 * len(x), device=x.device)
    return entries % 3, entries // 2


def _broadcast(layer):
    return lambda x: layer()(x, ME.MinkowskiGlobalMaxPooling()(x))


def _moved_points(x):
    """Positions that depend on the features, and stay clear of the cells' edges."""
    return torch.cat((x.C[:, :1], x.C[:, 1:] + 0.5 + 0.3 * x.F.sin()), 1)


class _Then(torch.nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x):
        return self.second(self.first(x))


def _convolution(kind=ME.MinkowskiConvolution, size=3, **options):
    return lambda: kind(CHANNELS, 3, size, bias=True, dimension=2, **options)


def _coarse(layer):
    return lambda: _Then(ME.MinkowskiAvgPooling(2, 2, dimension=2), layer())


LAYERS = {
    "convolution": _convolution(),
    "strided": _convolution(size=2, stride=2),
    "pointwise": _convolution(size=1),
    "expanding": _convolution(size=2, expand_coordinates=True),
    "hybrid": _convolution(kernel_generator=ME.KernelGenerator(3, axis_types=HYBRID, dimension=2)),
    "transposed": _coarse(_convolution(ME.MinkowskiConvolutionTranspose, stride=2)),
    "generative": _coarse(_convolution(ME.MinkowskiGenerativeConvolutionTranspose, 2, stride=2)),
    "channelwise": lambda: ME.MinkowskiChannelwiseConvolution(CHANNELS, 3, bias=True, dimension=2),
    "sum pooling": lambda: ME.MinkowskiSumPooling(3, dimension=2),
    "average pooling": lambda: ME.MinkowskiAvgPooling(3, 2, dimension=2),
    "max pooling": lambda: ME.MinkowskiMaxPooling(3, dimension=2),
    "pooling transpose": _coarse(lambda: ME.MinkowskiPoolingTranspose(3, 2, dimension=2)),
    "global sum": ME.MinkowskiGlobalSumPooling,
    "global average": ME.MinkowskiGlobalAvgPooling,
    "global max": ME.MinkowskiGlobalMaxPooling,
    "instance norm": lambda: ME.MinkowskiInstanceNorm(CHANNELS),
    "group norm": lambda: ME.MinkowskiGroupNorm(1, CHANNELS),
    "layer norm": lambda: ME.MinkowskiLayerNorm(CHANNELS),
    "batch norm": lambda: ME.MinkowskiBatchNorm(CHANNELS),
    "batch norm in eval": lambda: ME.MinkowskiBatchNorm(CHANNELS).eval(),
    "sync batch norm": lambda: ME.MinkowskiSyncBatchNorm(CHANNELS),
}
FUNCTIONS = {
    "broadcast": _broadcast(ME.MinkowskiBroadcast),
    "broadcast addition": _broadcast(ME.MinkowskiBroadcastAddition),
    "broadcast multiplication": _broadcast(ME.MinkowskiBroadcastMultiplication),
    "broadcast concatenation": _broadcast(ME.MinkowskiBroadcastConcatenation),
    "add": lambda x: x + _other(x),
    "subtract": lambda x: x - _other(x),
    "multiply": lambda x: x * _other(x),
    "divide": lambda x: x / _other(x),
    "union": lambda x: ME.MinkowskiUnion()(x, _other(x), x),
    "pruning": lambda x: ME.MinkowskiPruning()(x, x.C[:, 1] > -1),
    "bare instance norm": lambda x: ME.MinkowskiInstanceNormFunction.apply(
        x.F, x.coordinate_map_key, None, x.coordinate_manager
    ),
    "first point": lambda x: _field(x, Mode.RANDOM_SUBSAMPLE).sparse(),
    "mean of points": lambda x: _field(x).sparse(),
    "sum of points": lambda x: _field(x, Mode.UNWEIGHTED_SUM).sparse(),
    "max of points": lambda x: _field(x, Mode.MAX_POOL).sparse(),
    "slice": lambda x: _there_and_back(x, "slice"),
    "cat_slice": lambda x: _there_and_back(x, "cat_slice"),
    "interpolate": lambda x: _there_and_back(x, "interpolate"),
    "splat": lambda x: _field(x).splat(),
    "interpolation by position": lambda x: ME.MinkowskiInterpolation()(x, _moved_points(x)),
    "interpolation at a moving field": lambda x: x.interpolate(ME.TensorField(x.F, _moved_points(x))),
    "splat by position": lambda x: ME.TensorField(x.F, _moved_points(x)).splat(),
    "spmm": lambda x: ME.spmm(*_pairs(x), x.F.reshape(CHANNELS * len(x), 1), (3, len(x)), x.F),
    "spmm average": lambda x: ME.MinkowskiSPMMAverageFunction.apply(*_pairs(x), (3, len(x)), x.F),
    "direct max": lambda x: ME.MinkowskiDirectMaxPoolingFunction.apply(*_pairs(x)[::-1], x.F, 3),
    "dense": lambda x: x.dense((2, CHANNELS, 4, 4), -2)[0],
    "from dense": lambda x: ME.to_sparse(x.dense((2, CHANNELS, 4, 4), -2)[0]),
}
NAMES = [*LAYERS, *FUNCTIONS]


def operator(name, x):
    """A function from features and parameters to a matrix or an array, and leaves to call it with."""
    layer = LAYERS[name]().to(x.device, x.dtype) if name in LAYERS else None
    names = [name for name, _ in layer.named_parameters()] if layer else []
    # Drawn on the CPU, so that every device tests the same numbers.
    values = (
        [torch.randn_like(p, device="cpu").to(x.device).requires_grad_() for p in layer.parameters()]
        if layer
        else []
    )

    def function(features, *parameters):
        input = with_features(x, features)
        if layer:
            out = torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), input)
        else:
            out = FUNCTIONS[name](input)
        return getattr(out, "F", out)

    return function, (x.F, *values)
