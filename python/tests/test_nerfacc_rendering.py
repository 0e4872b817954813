import numpy as np
import pytest
import torch

import voxconv
from voxconv import nerfacc

LENGTHS = [3, 0, 1, 6, 0]


def indices_on(device):
    return torch.arange(len(LENGTHS)).repeat_interleave(torch.tensor(LENGTHS)).to(device)


@pytest.mark.parametrize("name", ["inclusive_sum", "exclusive_sum", "inclusive_prod", "exclusive_prod"])
def test_packed_scans_are_pytorchs_of_each_ray(name, device):
    scan, indices = getattr(nerfacc, name), indices_on(device)
    values = (
        torch.randn(10, dtype=torch.float64)
        .index_fill_(0, torch.tensor([1, 5, 7]), 0)
        .to(device)
        .requires_grad_()
    )
    expected = torch.cat([scan(ray) for ray in values.split(LENGTHS)])
    torch.testing.assert_close(scan(values, nerfacc.pack_info(indices).clone()), expected)
    torch.testing.assert_close(scan(values, indices=indices), expected)
    assert torch.autograd.gradcheck(lambda v: scan(v, indices=indices), values)
    assert (
        scan(torch.tensor([2.0, 3, 4])).tolist()
        == {
            "inclusive_sum": [2, 5, 9],
            "exclusive_sum": [0, 2, 5],
            "inclusive_prod": [2, 6, 24],
            "exclusive_prod": [1, 2, 6],
        }[name]
    )


@pytest.mark.parametrize("kind", ["rgb_sigma_fn", "rgb_alpha_fn"])
def test_packed_rendering_is_that_of_each_ray_even_at_alpha_1(kind, device):
    starts = torch.rand(10, dtype=torch.float64).cumsum(0)
    values = torch.rand(10, dtype=torch.float64).index_fill_(
        0, torch.tensor([1, 6]), 1 if "alpha" in kind else 1e5
    )
    given = [
        t.to(device).requires_grad_() for t in (starts, starts + 0.5, torch.rand(10, 3).double(), values)
    ]
    background = torch.rand(3).double().to(device)

    def render(starts, ends, colors, values, *rays):
        *pixels, extras = nerfacc.rendering(
            starts, ends, *rays, **{kind: lambda *_: (colors, values)}, render_bkgd=background
        )
        return *pixels, extras["weights"], extras["trans"], extras["alphas"]

    got = render(*given, indices_on(device), len(LENGTHS))
    each = [render(*ray) for ray in zip(*(t.split(LENGTHS) for t in given), strict=True)]
    expected = [
        (torch.stack if i < 3 else torch.cat)(parts) for i, parts in enumerate(zip(*each, strict=True))
    ]
    torch.testing.assert_close(got, expected)
    grads = [torch.randn_like(t) for t in got]
    torch.testing.assert_close(*(torch.autograd.grad(out, given, grads) for out in (got, expected)))


def test_weights_follow_their_definition(device):
    starts, sigmas = torch.tensor([[0.0, 1, 0], [1, 2, 3]], device=device)
    rays = torch.tensor([0, 0, 2], device=device)
    alphas, trans = (
        1 - torch.exp(-sigmas / 2),
        torch.tensor([1, np.exp(-0.5), 1], device=device).float() * 0.25,
    )
    prefix = torch.full_like(starts, 0.25)
    found = nerfacc.render_weight_from_density(
        starts, starts + 0.5, sigmas, ray_indices=rays, prefix_trans=prefix
    )
    torch.testing.assert_close(found, (alphas * trans, trans, alphas))
    torch.testing.assert_close(
        nerfacc.render_weight_from_alpha(alphas, nerfacc.pack_info(rays), prefix_trans=prefix), found[:2]
    )
    seen = nerfacc.render_visibility_from_alpha(alphas, ray_indices=rays, early_stop_eps=0.7, alpha_thre=0.5)
    assert seen.tolist() == [False, False, True]


def test_accumulation_takes_indices_in_any_order(device):
    weights, values, rays = (
        torch.rand(50, device=device),
        torch.rand(50, 2, device=device),
        torch.randint(7, (50,), device=device),
    )
    outputs = torch.ones(9, 2, device=device)
    expected = outputs.index_add(0, rays, weights[:, None] * values)
    nerfacc.volrend.accumulate_along_rays_(weights, values, rays, outputs)
    torch.testing.assert_close(outputs, expected)


def test_distortion_is_the_sum_over_pairs(device):
    weights, starts = torch.rand(10, device=device), 1e4 + torch.arange(10.0, device=device)
    expected = [
        w.double() @ (t[:, None] - t).abs().double() @ w.double() + w.square().sum() / 6
        for w, t in zip(weights.split(LENGTHS), starts.split(LENGTHS), strict=True)
    ]
    got = nerfacc.distortion(weights, starts, starts + 0.5, indices_on(device), len(LENGTHS))
    torch.testing.assert_close(got[:, 0], torch.stack(expected).float())


def test_importance_sampling_inverts_the_cdf(device):
    edges, cdfs = torch.rand(2, 4, 9).cumsum(2).to(device)
    intervals, samples = nerfacc.importance_sampling(nerfacc.RayIntervals(edges), cdfs, 5)
    for own, cdf, centers, borders in zip(
        *(t.cpu().numpy() for t in (edges, cdfs, samples.vals, intervals.vals)), strict=True
    ):
        expected = np.interp(cdf[0] + (np.arange(5) + 0.5) / 5 * np.ptp(cdf), cdf, own)
        mirrored = np.pad(expected, 1, "reflect", reflect_type="odd")
        np.testing.assert_allclose(centers, expected, rtol=1e-4)
        np.testing.assert_allclose(
            borders, ((mirrored[1:] + mirrored[:-1]) / 2).clip(own[0], own[-1]), rtol=1e-4
        )

    packed = nerfacc.RayIntervals(edges.flatten(), ray_indices=torch.arange(36, device=device) // 9)
    ragged, centers = nerfacc.importance_sampling(
        packed, cdfs.flatten(), torch.tensor([5, 0, 1, 5], device=device)
    )
    assert ragged.packed_info.tolist() == [[0, 6], [6, 0], [6, 2], [8, 6]]
    assert torch.equal(ragged.vals, torch.cat((intervals.vals[0], edges[2, [0, -1]], intervals.vals[3])))
    above = torch.searchsorted(edges, samples.vals, right=True)
    torch.testing.assert_close(nerfacc.searchsorted(nerfacc.RayIntervals(edges), samples), (above - 1, above))
    torch.testing.assert_close(nerfacc.searchsorted(packed, samples), (above - 1, above))
    assert torch.equal(nerfacc.searchsorted(packed, centers)[1][-5:], above[3] + 27)


def test_proposals_learn_where_the_surface_is(device):
    logits = torch.zeros(32, device=device, requires_grad=True)
    estimator = nerfacc.PropNetEstimator(torch.optim.Adam([logits], 0.2)).to(device)
    shares = []
    for _ in range(60):
        starts, ends = estimator.sampling(
            [lambda a, b: logits[((a + b) * 16).long()].exp()], [32], 16, 64, 0.0, 1.0, "uniform", True, True
        )
        inside = ((starts + ends) / 2 - 0.6).abs() < 0.1
        estimator.update_every_n_steps(
            nerfacc.render_transmittance_from_density(starts, ends, inside * 30.0)[0], True
        )
        shares.append(inside.float().mean())
    assert shares[0] < 0.25 < 0.6 < shares[-1]


def test_indices_that_were_changed_are_read_again(device):
    indices, ones = indices_on(device), torch.ones(10, device=device)
    assert nerfacc.inclusive_sum(ones, indices=indices)[-1] == 6
    indices[4:] = 2
    assert nerfacc.inclusive_sum(ones, indices=indices)[-1] == 7
    with torch.inference_mode():
        assert nerfacc.inclusive_sum(ones, indices=indices.clone())[-1] == 7


def test_bad_samples_are_refused(device):
    ones, indices = torch.ones(10, device=device), indices_on(device)
    with pytest.raises(ValueError, match="must be sorted"):
        nerfacc.render_weight_from_alpha(ones, ray_indices=indices.flip(0))
    with pytest.raises(ValueError, match=r"must lie in \[0, 3\), but span 0 to 3"):
        nerfacc.pack_info(indices, 3)
    with pytest.raises(ValueError, match="must start where"):
        nerfacc.inclusive_sum(ones, torch.tensor([[0, 4], [5, 6]], device=device))
    with pytest.raises(voxconv.Error, match="in has 9 rows, but its set has 10"):
        nerfacc.inclusive_sum(ones[1:], indices=indices)
    weights = nerfacc.render_weight_from_alpha(ones.requires_grad_(), ray_indices=indices)[0]
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(weights.sum(), ones, create_graph=True)[0].sum().backward()


def test_a_value_past_the_end_lies_in_the_last_interval(device):
    keys = nerfacc.RayIntervals(torch.tensor([[0.0, 1, 2]], device=device))
    values = nerfacc.RayIntervals(torch.tensor([[-1.0, 0, 1.5, 2, 9]], device=device))
    assert [ids.tolist() for ids in nerfacc.searchsorted(keys, values)] == [
        [[0, 0, 1, 1, 1]],
        [[0, 1, 2, 2, 2]],
    ]


def test_indices_that_change_unseen_are_read_again(device):
    rays, alphas = torch.tensor([0, 0, 1, 1], device=device), torch.full((4,), 0.5, device=device)
    assert nerfacc.render_weight_from_alpha(alphas, ray_indices=rays, n_rays=2)[0].tolist() == [0.5, 0.25] * 2
    rays.data[1] = 1
    assert nerfacc.render_weight_from_alpha(alphas, ray_indices=rays, n_rays=2)[0].tolist() == [
        0.5,
        0.5,
        0.25,
        0.125,
    ]


def test_long_rays_composite_as_their_batched_twins(device):
    """A GPU takes 32 samples at a time."""
    ends = (torch.rand(3, 100) / 50).cumsum(1).to(device)
    given = [
        t.requires_grad_()
        for t in (ends - 0.01, ends, torch.rand(3, 100, 3).to(device), 3 * torch.rand_like(ends))
    ]
    rays = torch.arange(3, device=device).repeat_interleave(100)
    flat = [t.flatten(0, 1) for t in given]
    packed = nerfacc.rendering(*flat[:2], rays, 3, lambda *_: flat[2:])[:3]
    thickness = (given[3] * (given[1] - given[0])).double()
    weights = (thickness - thickness.cumsum(1)).exp() * -(-thickness).expm1()
    sums = [(weights[..., None] * of).sum(1) for of in (given[2], 1, (given[0] + given[1])[..., None] / 2)]
    plain = torch.cat((*sums[:2], sums[2] / sums[1]), 1).float()
    grad = torch.rand_like(plain)
    torch.testing.assert_close(torch.cat(packed, 1), plain)
    torch.testing.assert_close(
        torch.autograd.grad(torch.cat(packed, 1), given, grad), torch.autograd.grad(plain, given, grad)
    )
