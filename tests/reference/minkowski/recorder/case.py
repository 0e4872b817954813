"""The random inputs and recorded tensors of one file."""

import zlib

import MinkowskiEngine as ME
import numpy as np
import torch


def lex_order(coords):
    return np.lexsort(np.asarray(coords).T[::-1])


def rows_of(wanted, table):
    """For each row of `wanted`, where it is in `table`."""
    where = {tuple(r): i for i, r in enumerate(table.tolist())}
    return torch.tensor([where[tuple(r)] for r in wanted.tolist()])


class Case:
    """Parameters, random source and recorded tensors of one file."""

    def __init__(self, name, params, seed):
        self.p = params
        self.rng = np.random.RandomState(zlib.crc32(f"{seed}/{name}".encode()))
        self.D = params.get("D", 3)
        self.batch = params.get("batch", 2)
        self.cin = params.get("cin", 5)
        self.ts = self.axes("ts")
        self.tensors, self.leaves = {}, {}
        self.meta = {}
        self.note(op=params["op"], D=self.D, batch_size=self.batch, me_version=ME.__version__)

    def axes(self, key, default=1):
        v = self.p.get(key, default)
        return list(v) if isinstance(v, (list, tuple)) else [v] * self.D

    def note(self, **items):
        for k, v in items.items():
            v = v if isinstance(v, (list, tuple)) else [v]
            self.meta[k] = ",".join(str(int(x) if isinstance(x, bool) else x) for x in v)

    def put(self, name, t):
        a = t.detach().numpy() if torch.is_tensor(t) else np.asarray(t)
        a = a.astype(np.float32) if a.dtype == np.float64 else a.copy()
        assert np.isfinite(a).all(), name
        self.tensors[name] = a

    def normal(self, *shape, scale=1.0, shift=0.0):
        """float64 values that float32 holds exactly."""
        return torch.from_numpy((self.rng.randn(*shape) * scale + shift).astype(np.float32)).double()

    def leaf(self, name, grad_name, value):
        self.put(name, value)
        self.leaves[grad_name] = value.requires_grad_()
        return value

    def param(self, module, attr, name, value):
        setattr(module, attr, self.leaf(name, "grad_" + name, torch.nn.Parameter(value)))

    def patch(self, m, centre):
        """m voxels on a piece of an ellipsoid's surface, with some holes."""
        rng, D = self.rng, self.D
        if D == 1:
            return (rng.permutation(int(m * 1.5))[:m] - int(m * 0.75) + int(centre[0]))[:, None]
        radius = max(1.5, (m / 4.0) ** (1.0 / (D - 1)))
        while True:
            u = rng.randn(40 * m, D)
            pts = u / np.linalg.norm(u, axis=1, keepdims=True) * radius * rng.uniform(0.8, 1.25, D)
            if D == 2:  # a curve two or three voxels thick
                pts += rng.uniform(-1, 1, pts.shape)
            v = np.unique(np.floor(pts - pts[0] + centre).astype(np.int64), axis=0)
            v = v[rng.rand(len(v)) < 0.88]
            if len(v) >= m:
                return v[np.argsort(((v - centre) ** 2).sum(1), kind="stable")[:m]]
            radius *= 1.2

    def cloud(self, ts=None, n=None):
        """Unique shuffled coordinates. Batch items overlap in space and straddle zero."""
        n = n or self.p.get("n", 240)
        clusters, spread = self.p.get("clusters", 2), self.p.get("spread", 6)
        share = self.rng.uniform(0.7, 1.3, self.batch)
        parts = []
        for b in range(self.batch):
            for j in range(clusters):
                centre = self.rng.uniform(-1, 1, self.D) * (spread if j else 1.5)
                v = self.patch(int(n * share[b] / share.sum() / clusters), centre)
                parts.append(np.c_[np.full(len(v), b), v])
        c = np.unique(np.concatenate(parts), axis=0)
        if self.p.get("nonnegative"):
            c[:, 1:] -= c[:, 1:].min(0) - 1
        c[:, 1:] += self.axes("shift", 0)
        c[:, 1:] *= ts or self.ts
        return torch.from_numpy(c[self.rng.permutation(len(c))].astype(np.int32))

    def sparse(self, suffix="", manager=None, **dist):
        coords = self.cloud()
        self.put("in_coords" + suffix, coords)
        self.note(tensor_stride=self.ts)
        f = self.leaf("in_feats" + suffix, "grad_in" + suffix, self.normal(len(coords), self.cin, **dist))
        return ME.SparseTensor(f, coords, tensor_stride=self.ts, coordinate_manager=manager)

    def on_map(self, key, manager, names=("in_coords", "in_feats", "grad_in"), channels=None, shuffle=True):
        """New features on a coordinate map that ME made, recorded in an order of our own."""
        theirs = manager.get_coordinates(key)
        ours = theirs[lex_order(theirs)]
        if shuffle:
            ours = ours[self.rng.permutation(len(ours))]
        self.put(names[0], ours)
        f = self.leaf(names[1], names[2], self.normal(len(ours), channels or self.cin))
        return ME.SparseTensor(f[rows_of(theirs, ours)], coordinate_map_key=key, coordinate_manager=manager)

    def points(self):
        """Continuous coordinates, several in most voxels, some exactly on a voxel's edge."""
        v = self.cloud(ts=[1] * self.D).numpy()
        v = v[self.rng.randint(0, len(v), self.p.get("points", 400))].astype(np.float64)
        frac = self.rng.randint(0, 1024, (len(v), self.D)) / 1024.0
        v[:, 1:] += frac * (self.rng.rand(*frac.shape) > 0.06)
        return torch.from_numpy(v)

    def kernel(self, **extra):
        k, s, d = self.axes("k"), self.axes("s"), self.axes("d")
        region = self.p.get("region", "cube")
        self.note(kernel_size=k, stride=s, dilation=d, region=region)
        kind = {"cube": ME.RegionType.HYPER_CUBE, "cross": ME.RegionType.HYPER_CROSS}[region]
        gen = ME.KernelGenerator(k, s, d, region_type=kind, dimension=self.D, **extra)
        return dict(kernel_size=k, stride=s, dilation=d, kernel_generator=gen, dimension=self.D)

    def weights(self, layer):
        fan = max(1.0, layer.kernel.numel() / layer.kernel.shape[-1] / 3.0)
        self.param(layer, "kernel", "weight", self.normal(*layer.kernel.shape, scale=fan**-0.5))
        self.note(bias=layer.bias is not None)
        if layer.bias is not None:
            self.param(layer, "bias", "bias", self.normal(*layer.bias.shape))
        return layer

    def finish(self, y, name="out_feats", backward=True):
        if isinstance(y, ME.SparseTensor):
            order = lex_order(y.C)
            self.put("out_coords", y.C[order])
            self.note(out_tensor_stride=y.tensor_stride)
            y = y.F[order]
        self.put(name, y)
        self.note(compute_dtype=str(y.dtype).split(".")[1])
        if backward:
            g = self.normal(*y.shape)
            self.put("grad_out", g)
            y.backward(g)
            for grad_name, t in self.leaves.items():
                if t.grad is not None:
                    self.put(grad_name, t.grad)
