import subprocess
import sys

import numpy as np
import pytest
import torch

import voxconv.minkowski as ME
import voxconv.tinycudann as tcnn
from voxconv import encoders, nerfacc

BOX = [-1.0, -1, -1, 1, 1, 1]


def random_rays(count, reach=3):
    origins = (torch.rand(count, 3) * 2 - 1) * reach
    return origins, torch.nn.functional.normalize(torch.rand(count, 3) * 2 - 1 - origins, dim=1)


def random_estimator(levels=1, resolution=(8, 5, 6)):
    estimator = nerfacc.OccGridEstimator(BOX, list(resolution), levels)
    estimator.binaries = torch.rand(estimator.binaries.shape) < 0.4
    return estimator


def occupied_at(estimator, points):
    """Also says which points lie too near a border to tell."""
    occupied, unsure = torch.zeros((2, *points.shape[:-1]), dtype=torch.bool)
    for box, binary in zip(estimator.aabbs.flip(0), estimator.binaries.flip(0), strict=True):
        place = (points - box[:3]) / (box[3:] - box[:3]) * estimator.resolution
        inside = ((place >= 0) & (place < estimator.resolution)).all(-1)
        occupied[inside] = binary[tuple(place[inside].long().T)]
        unsure |= ((place - place.round()).abs() < 1e-4).any(-1)
    return occupied, unsure


@pytest.mark.parametrize(
    ("levels", "near", "step"), [(1, 0.0, 0.01), (3, 0.3, 0.0037), (2, -7.0, 2**-7 + 2**-22)]
)
def test_samples_are_the_steps_whose_midpoints_are_occupied(levels, near, step, device):
    estimator, (origins, directions) = random_estimator(levels), random_rays(60, 5)
    directions[:6] = torch.cat((torch.eye(3), -torch.eye(3)))
    origins[:6] = torch.tensor([0.1, 0.3, -0.1]) - 3 * directions[:6]
    edges = torch.from_numpy(np.cumsum(np.float32([near, *[step] * int(22 / step)]), dtype=np.float32))
    middles = (edges[:-1] + edges[1:]) / 2
    expected, unsure = occupied_at(
        estimator, origins[:, None].double() + directions[:, None] * middles[:, None]
    )
    expected &= middles < 9
    found = estimator.to(device).sampling(
        origins.to(device), directions.to(device), near_plane=near, far_plane=9, render_step_size=step
    )
    rays, starts, ends = (t.cpu() for t in found)
    steps = torch.searchsorted(edges, starts)
    assert torch.equal(edges[steps], starts)
    assert torch.equal(edges[steps + 1], ends)
    assert ((rays * len(edges) + steps).diff() > 0).all()
    got = torch.zeros_like(expected).index_put_((rays, steps), torch.tensor(True))
    assert expected[:6].any()
    assert ((got == expected) | unsure).all()


def test_a_step_of_zero_gives_one_interval_for_each_cell(device):
    binaries = torch.tensor([True, False, True, True], device=device).view(1, 4, 1, 1)
    origins, directions = torch.tensor([[[-2.0, 0, 0], [0.75, 0, 0]], [[1, 0, 0], [-1, 0, 0]]], device=device)
    edges, samples, stops = nerfacc.traverse_grids(
        origins, directions, binaries, torch.tensor([BOX], device=device), step_size=0
    )
    assert edges.vals.tolist() == [1, 1.5, 2, 2.5, 3, 0, 0.25, 0.75, 1.25, 1.75]
    assert edges.vals[edges.is_left].tolist() == [1, 2, 2.5, 0, 0.25, 1.25]
    assert edges.vals[edges.is_right].tolist() == [1.5, 2.5, 3, 0.25, 0.75, 1.75]
    assert (edges.packed_info.tolist(), samples.packed_info.tolist()) == ([[0, 5], [5, 5]], [[0, 3], [3, 3]])
    assert stops.tolist() == [3, 1.75]


def test_a_limited_march_goes_on_from_where_it_stopped(device):
    estimator = random_estimator(2).to(device)
    rays = [t.to(device) for t in random_rays(40)]
    grids = estimator.binaries, estimator.aabbs
    whole = nerfacc.traverse_grids(*rays, *grids, step_size=0.05)[1]
    near, alive, pieces = None, torch.ones(40, dtype=torch.bool, device=device), []
    while alive.any():
        _, samples, near = nerfacc.traverse_grids(*rays, *grids, near, None, 0.05, 0.0, 7, True, alive)
        alive = samples.packed_info[:, 1] == 7
        pieces.append(samples)
    order = torch.cat([piece.ray_indices for piece in pieces]).sort(stable=True).indices
    assert len(pieces) > 3
    assert torch.equal(torch.cat([piece.vals for piece in pieces])[order], whole.vals)


def test_a_cone_angle_lengthens_the_steps(device):
    estimator = nerfacc.OccGridEstimator(BOX, 4, 4).to(device)
    estimator.binaries.fill_(True)
    _, starts, ends = estimator.sampling(
        *(t.to(device) for t in random_rays(5, 1)), render_step_size=0.01, cone_angle=0.02
    )
    assert torch.equal(ends, starts + (starts * 0.02).clamp(min=0.01))
    assert ends.max() > 7


def test_strange_rays_end_and_give_no_wrong_samples(device):
    estimator = nerfacc.OccGridEstimator(BOX, 4).to(device)
    estimator.binaries.fill_(True)
    origins = torch.tensor(
        [[0.0, 0, 0], [torch.nan, 0, 0], [0, 0, 0], [0, 2, 0], [-1e6, 0, 0]], device=device
    )
    directions = torch.tensor(
        [[0.0, 0, 0], [1, 0, 0], [torch.inf, 0, 0], [1, 0, 0], [1, 0, 0]], device=device
    )
    rays, starts, ends = estimator.sampling(origins, directions)
    assert set(rays.tolist()) == {4}
    assert (starts[0].item(), ends[-1].item(), (ends > starts).all()) == (999_999, 1_000_001, True)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_a_sparse_tensor_gives_the_samples_of_its_dense_grid(stride, device):
    dense = torch.rand(2, 16, 16, 16) < 0.3
    dense &= (
        (torch.rand(2, 4, 4, 4) < 0.3).repeat_interleave(4, 1).repeat_interleave(4, 2).repeat_interleave(4, 3)
    )
    cells = dense.nonzero()
    coordinates = torch.cat((cells[:, :1], (cells[:, 1:] - 8) * stride), 1).int().to(device)
    tensor = ME.SparseTensor(torch.zeros(len(cells), 1, device=device), coordinates, tensor_stride=stride)
    origins, directions = (t.to(device) for t in random_rays(200))
    shift = torch.tensor([5e5, 4e6, 0], dtype=torch.float64, device=device)
    for item in range(2):
        batch = torch.full((200,), item, device=device)
        rays, starts, ends, rows = nerfacc.traverse_voxels(
            origins + shift,
            directions,
            tensor,
            0.125 / stride,
            shift.tolist(),
            batch_indices=batch,
            step_size=0.02,
        )
        samples = nerfacc.traverse_grids(
            origins,
            directions,
            dense[item, None].to(device),
            torch.tensor([BOX], device=device),
            step_size=0.02,
        )[1]
        assert len(rays) > 500
        assert torch.equal(rays, samples.ray_indices)
        assert torch.equal((starts + ends) / 2, samples.vals)
        centers = (tensor.C[rows, 1:] / stride + 0.5) * 0.125
        assert (origins[rays] + directions[rays] * samples.vals[:, None] - centers).abs().max() < 0.0626
        assert (tensor.C[rows, 0] == item).all()


def test_rays_meet_boxes(device):
    origins, directions = torch.tensor(
        [[[-3.0, 0, 0], [0, 0, 0], [3, 0, 0], [-3, 2, 0]], [[2, 0, 0]] * 4], device=device
    )
    enter, leave, hits = nerfacc.ray_aabb_intersect(
        origins, directions, torch.tensor([BOX], device=device), -0.25, 1.5, 9
    )
    assert (enter.flatten().tolist(), leave.flatten().tolist()) == ([1, -0.25, 9, 9], [1.5, 0.5, 9, 9])
    assert hits.flatten().tolist() == [True, True, False, False]


def test_a_grid_learns_a_ball_and_hides_its_far_side(device):
    estimator = nerfacc.OccGridEstimator(BOX, 16, 2).to(device)
    for step in range(0, 400, 16):
        estimator.update_every_n_steps(step, lambda x: (x.norm(dim=1, keepdim=True) < 0.5).float())
    radii = ((estimator.grid_coords + 0.5) / 8 - 1).norm(dim=1).view(16, 16, 16)
    assert estimator.binaries[0][radii < 0.38].all()
    assert not estimator.binaries[0][radii > 0.62].any()
    origins, directions = torch.tensor([[[-2.0, 0.01, 0.01]], [[1, 0, 0]]], device=device)
    everything = estimator.sampling(origins, directions, render_step_size=0.01)[1]
    rays, starts, _ = estimator.sampling(
        origins, directions, lambda t, *_: torch.full_like(t, 100), render_step_size=0.01
    )
    assert torch.equal(starts, everything[:10])  # exp(-9) > 1e-4 > exp(-10)
    assert nerfacc.pack_info(rays, 1).tolist() == [[0, 10]]
    assert list(estimator.state_dict()) == ["resolution", "aabbs", "occs", "binaries"]


def test_cells_that_no_camera_sees_stay_empty(device):
    estimator = nerfacc.OccGridEstimator(BOX, 3).to(device)
    camera = torch.tensor([[[1.0, 0, 2], [0, 1, 2], [0, 0, 1]]], device=device)
    estimator.mark_invisible_cells(camera, torch.eye(4, device=device)[None], 4, 4)
    estimator.update_every_n_steps(0, lambda x: x[:, 2] * 0 + 1)
    assert estimator.binaries[0].all(0).all(0).tolist() == [False, False, True]
    assert (estimator.occs < 0).sum() == 18


@pytest.mark.parametrize("rays", [0, 100])
@pytest.mark.parametrize("kind", ["tinycudann", "GridEncoder", "HashEncoder"])
def test_a_new_grid_renders_its_background_and_leaves_no_error(kind, rays, device):
    """The report that this project began from."""
    config = {"otype": "HashGrid", "log2_hashmap_size": 10}
    encoder = (
        tcnn.Encoding(3, config) if kind == "tinycudann" else getattr(encoders, kind)(log2_hashmap_size=10)
    )
    model = torch.nn.Sequential(encoder, tcnn.Network(32, 4, {"n_neurons": 64, "n_hidden_layers": 1})).to(
        device
    )
    origins, directions = (t.to(device) for t in random_rays(rays))

    def query(starts, ends, indices):
        values = model(origins[indices] + directions[indices] * (starts + ends)[:, None] / 2)
        return values[:, :3].sigmoid(), values[:, 3].exp()

    indices, starts, ends = (
        nerfacc.OccGridEstimator(BOX).to(device).sampling(origins, directions, lambda *a: query(*a)[1])
    )
    colors, opacity, depth, _ = nerfacc.rendering(
        starts, ends, indices, rays, query, render_bkgd=torch.ones(3, device=device)
    )
    colors.sum().backward()
    assert (colors.tolist(), opacity.tolist(), depth.tolist()) == (
        [[1, 1, 1]] * rays,
        [[0]] * rays,
        [[0]] * rays,
    )
    assert all(not parameter.grad.any() for parameter in model.parameters())
    assert torch.zeros(3, device=device).sum() == 0


def test_a_grid_on_another_device_is_refused(gpu):
    with pytest.raises(ValueError, match="the rays are on cuda:0, but the grid is on cpu"):
        random_estimator().sampling(*(t.to(gpu) for t in random_rays(3)))


def test_both_packages_answer_to_their_peers_names():
    program = """
import voxconv
voxconv.nerfacc.install_as_nerfacc()
voxconv.tinycudann.install_as_tinycudann()
from nerfacc.estimators.occ_grid import OccGridEstimator
from tinycudann.modules import Encoding
import nerfacc.volrend
assert OccGridEstimator is voxconv.nerfacc.OccGridEstimator and Encoding is voxconv.tinycudann.Encoding
print(nerfacc.__version__, nerfacc.volrend.accumulate_along_rays_.__module__)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["0.5.3", "voxconv.nerfacc.volrend"]


@pytest.mark.parametrize(
    "limit", [0.5, torch.tensor([0.5]), torch.full((2, 1), 0.5)], ids=["number", "one", "column"]
)
def test_a_limit_serves_all_rays_and_the_ends_are_separate_tensors(limit, device):
    grid = nerfacc.OccGridEstimator([0, 0, 0, 1, 1, 1], 4).to(device)
    grid.binaries.fill_(True)
    rays = torch.tensor([[0.0, 0.5, 0.5], [1, 0, 0]], device=device)[:, None].expand(2, 2, 3)
    t_min = limit if isinstance(limit, float) else limit.to(device)
    _, starts, ends = grid.sampling(*rays, t_min=t_min, render_step_size=0.01, stratified=True)
    assert 0.5 <= starts.min() < 0.51
    product = starts * torch.ones(1, device=device, requires_grad=True)
    ends.clamp_(max=0.7)
    product.sum().backward()


def test_a_box_inside_out_and_another_encoders_checkpoint_are_refused():
    with pytest.raises(ValueError, match="lower corner and then the upper"):
        nerfacc.OccGridEstimator([1, 1, 1, 0, 0, 0])
    encoder = encoders.GridEncoder(num_levels=2)
    with pytest.raises(ValueError, match="settings that it was trained with"):
        encoder.load_state_dict({**encoder.state_dict(), "offsets": encoder.offsets + 8})
