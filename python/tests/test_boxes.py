"""voxconv.boxes, against Shapely and plain loops."""

import math

import numpy as np
import pytest
import torch

from voxconv import boxes as ops

# Pairs on which other libraries were reported to fail.
REPORTED = [
    ((0, 0, 180.6422271729, 136.3633728027, 0.9559648633),) * 2,
    ((135.07, 406.72, 7.9445e-7, 1971.1, 1.7708), (151.008, 436.2173, 302.0159, 313.7347, 3.1184)),
    ((903.34, 1034.4, 1.81e-7, 1e-7, -0.312), (900, 1030, 40, 25, 0.7)),
    ((903.34, 1034.4, 1.81e-7, 1e-7, -0.312), (100, 100, 40, 25, 0.7)),
    ((1, 2, -4, 2, 0.3), (1.5, 2, 4, -2, 0.5)),
    ((160, 153, 230, 23, -0.6458), (160 + 1e-5, 153, 230, 23 - 1e-6, -0.6458 + 1e-7)),
]


def hard_pairs(count):
    """Two arrays of (x, y, w, h, angle), in ten equal families and then the reported ones."""
    random = np.random.default_rng(0)
    low, high = [-3, -3, 0.1, 0.1, -7], [3, 3, 6, 6, 7]
    a, b = random.uniform(low, high, (2, 10, count // 10, 5))
    b[1:7] = a[1:7]  # The first of these stays identical.
    b[2] *= 1 + random.normal(size=b[2].shape) * 10 ** random.uniform(-16, -6, (count // 10, 1))
    for family, along in (
        (3, a[3, :, 2]),
        (4, random.uniform(0, 1, count // 10) * a[4, :, 2]),
    ):  # touching, sliding
        b[family, :, :2] += along[:, None] * np.stack((np.cos(a[family, :, 4]), np.sin(a[family, :, 4])), 1)
    b[5, :, 2:4] *= random.uniform(0, 1, (count // 10, 2))  # nested
    b[6, :, 4] += random.integers(-4, 5, count // 10) * np.pi / 2
    for boxes in (a, b):
        boxes[7, :, :4] *= 1e-7
        boxes[8, :, :2] += [4e5, 5.6e6]
        boxes[9, :, :4], boxes[9, :, 4] = np.ceil(boxes[9, :, :4]), boxes[9, :, 4].round() * np.pi / 2
    reported = np.array(REPORTED)
    return [
        np.concatenate((x.reshape(-1, 5), reported[:, i], reported[:, 1 - i])) for i, x in enumerate((a, b))
    ]


def areas(a, b):
    """Shapely's: of the intersection, and of each box. Its corners are relative to the first box's centre."""
    shapely = pytest.importorskip("shapely")

    def polygons(x):
        corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2
        own = (corners.real * x[:, 2:3] + 1j * corners.imag * x[:, 3:4]) * np.exp(1j * x[:, 4:])
        return shapely.polygons(np.stack((own.real, own.imag), -1) + (x - a)[:, None, :2])

    p, q = polygons(a), polygons(b)
    # Without a grid, Shapely finds no overlap in some polygons whose edges nearly coincide.
    grids = 2.0 ** np.floor(np.log2(np.abs(np.c_[a[:, 2:4], b[:, 2:4]]).max(1)) - 40)
    shared = np.zeros(len(a))
    for grid in np.unique(grids):
        shared[grids == grid] = shapely.area(
            shapely.intersection(p[grids == grid], q[grids == grid], grid_size=grid)
        )
    return shared, shapely.area(p), shapely.area(q)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_iou_agrees_with_shapely(dtype, record_property):
    a, b = (x.astype(dtype) for x in hard_pairs(100_000))
    shared, first, second = areas(a.astype(float), b.astype(float))
    iou = ops.box_iou_rotated(torch.from_numpy(a), torch.from_numpy(b), aligned=True).numpy()
    error = np.abs(iou - shared / (first + second - shared)).max()
    record_property("error", float(error))
    assert error < 1e-5
    assert iou.min() == 0
    assert iou.max() == 1

    heights = np.random.default_rng(1).uniform(0.5, 2, (2, len(a), 2)).astype(dtype)
    solids = [
        torch.from_numpy(np.c_[x[:, :2], h[:, 0], x[:, 2:4], h[:, 1], x[:, 4]])
        for x, h in zip((a, b), heights, strict=True)
    ]
    middle, height = heights.astype(float).transpose(2, 0, 1)
    shared *= ((middle + height / 2).min(0) - (middle - height / 2).max(0)).clip(0)
    expected = shared / (first * height[0] + second * height[1] - shared)
    assert np.abs(ops.paired_boxes_iou3d_gpu(*solids).numpy() - expected).max() < 1e-5


def clustered(count, device, columns=5):
    middles = torch.rand(count // 20 + 1, 2) * 6 * count**0.5
    boxes = torch.rand(count, 7) * 3 + 1
    boxes[:, :2] += middles[torch.randint(len(middles), (count,))]
    shapes = {
        4: torch.cat((boxes[:, :2], boxes[:, :2] + boxes[:, 3:5]), 1),
        5: boxes[:, [0, 1, 3, 4, 6]],
        7: boxes,
    }
    return shapes[columns].to(device), (torch.rand(count) * 200).round().div(200).to(device)


def test_both_backends_give_the_same_bits(gpu):
    a, b = map(torch.from_numpy, hard_pairs(100_000))
    many, scores = clustered(20_000, "cpu")
    upright, _ = clustered(3000, "cpu", 4)
    head = random_head(2, 3, "cpu")
    for call, arguments in (
        (lambda a, b: [ops.box_iou_rotated(a, b, aligned=True)], (a, b)),
        (lambda x, s: ops.nms_rotated(x, s, 0.1), (many, scores)),
        (lambda x, s: ops.soft_nms(x, s, method="gaussian"), (upright, scores[:3000])),
        (lambda *maps: ops.CenterDecoder(0.6, -9)(dict(zip(head, maps, strict=True))), head.values()),
    ):
        for on_cpu, on_gpu in zip(call(*arguments), call(*(x.to(gpu) for x in arguments)), strict=True):
            assert torch.equal(on_cpu, on_gpu.cpu())


def upright_iou(x, offset=0):
    x = x.double().cpu()
    shared = (
        (x[:, None, 2:].minimum(x[:, 2:]) - x[:, None, :2].maximum(x[:, :2]) + offset).clamp(min=0).prod(2)
    )
    return shared / (shared.diag()[:, None] + shared.diag() - shared)


def greedy(suppresses, scores):
    kept = []
    for i in scores.cpu().argsort(descending=True, stable=True).tolist():
        if not suppresses[kept, i].any():
            kept.append(i)
    return kept


@pytest.mark.parametrize("offset", [0, 1])
def test_nms(device, offset):
    boxes, scores = clustered(1500, device, 4)
    kept = greedy(upright_iou(boxes, offset) > 0.3, scores)
    dets, keep = ops.nms(boxes, scores, iou_threshold=0.3, offset=offset)
    assert (keep.tolist(), keep.dtype, keep.device) == (kept, torch.int64, device)
    assert torch.equal(dets, torch.cat((boxes, scores[:, None]), 1)[kept])
    assert ops.nms(boxes, scores, 0.3, offset, 0.7)[1].tolist() == [i for i in kept if scores[i] > 0.7]
    assert ops.nms(boxes, scores, 0.3, offset, max_num=7)[1].tolist() == kept[:7]
    dets, keep = ops.nms(boxes.cpu().numpy(), scores.cpu().numpy(), 0.3, offset)
    assert (type(dets), keep.tolist()) == (np.ndarray, kept)


def test_the_kept_boxes_have_gradients(device):
    boxes, scores = (x.requires_grad_() for x in clustered(50, device, 4))
    dets, keep = ops.nms(boxes, scores, 0.1)
    dets.sum().backward()
    assert (
        scores.grad.nonzero()[:, 0].tolist()
        == boxes.grad[:, 0].nonzero()[:, 0].tolist()
        == sorted(keep.tolist())
    )


def test_classes_do_not_mix_at_negative_coordinates(device):
    boxes, scores = clustered(600, device, 4)
    boxes -= boxes.max()
    classes, overlapping = torch.randint(3, (600,)) * 1000, upright_iou(boxes) > 0.2
    config = {"type": "nms", "iou_threshold": 0.2, "split_thr": 100}
    by_class = greedy(overlapping & (classes[:, None] == classes), scores)
    for labels in (classes, classes.float() / 7):
        assert ops.batched_nms(boxes, scores, labels.to(device), config)[1].tolist() == by_class
    assert ops.batched_nms(boxes, scores, classes, config, True)[1].tolist() == greedy(overlapping, scores)
    assert ops.batched_nms(boxes, scores, classes, {**config, "max_num": 5})[1].tolist() == by_class[:5]
    assert ops.batched_nms(boxes, scores, classes, None)[1].tolist() == greedy(overlapping & False, scores)


def test_rotated_and_3d_nms(device):
    solids, scores = clustered(900, device, 7)
    flat = solids[:, [0, 1, 3, 4, 6]]
    overlapping = ops.box_iou_rotated(flat.double(), flat.double()).cpu() > 0.25
    kept, labels = greedy(overlapping, scores), torch.randint(2, (900,))
    assert ops.nms_rotated(flat, scores, 0.25)[1].tolist() == kept
    assert (
        ops.nms_rotated(flat * flat.new_tensor([1, 1, 1, 1, -1]), scores, 0.25, clockwise=False)[1].tolist()
        == kept
    )
    assert ops.nms_rotated(flat, scores, 0.25, labels)[1].tolist() == greedy(
        overlapping & (labels[:, None] == labels), scores
    )
    assert ops.nms3d(solids, scores, 0.25).tolist() == kept
    best = set(scores.argsort(descending=True, stable=True)[:100].tolist())
    keep, nothing = ops.nms_gpu(solids, scores, 0.25, pre_maxsize=100, NMS_TYPE="nms_gpu")
    assert (keep.tolist(), nothing) == ([i for i in kept if i in best], None)

    halves = solids[:, 3:5].double() / 2
    unturned = greedy(
        upright_iou(torch.cat((solids[:, :2] - halves, solids[:, :2] + halves), 1)) > 0.25, scores
    )
    assert (
        ops.nms3d_normal(solids, scores, 0.25).tolist()
        == ops.nms_normal_gpu(solids, scores, 0.25)[0].tolist()
        == unturned
    )
    near = (solids[:, None, :2].double() - solids[:, :2]).square().sum(2).cpu() <= 4
    assert (
        ops.circle_nms(torch.cat((solids[:, :2], scores[:, None]), 1), 4).tolist()
        == greedy(near, scores)[:83]
    )


@pytest.mark.parametrize("method", ["naive", "linear", "gaussian"])
def test_soft_nms(device, method):
    boxes, scores = clustered(300, device, 4)
    iou, left, kept = upright_iou(boxes), scores.double().cpu(), {}
    factors = {
        "naive": iou < 0.3,
        "linear": torch.where(iou < 0.3, 1, 1 - iou),
        "gaussian": (-(iou**2) / 0.5).exp(),
    }
    while left.max() >= 0.051:
        best = int(left.argmax())
        kept[best] = float(left[best])
        left *= factors[method][best]
        left[best] = 0
    dets, keep = ops.soft_nms(boxes, scores, min_score=0.051, method=method)
    assert keep.tolist() == [*kept]
    assert dets[:, 4].tolist() == pytest.approx([*kept.values()], rel=1e-6)
    assert ops.soft_nms(boxes, scores, min_score=2)[1].tolist() == [*kept][:1]


def test_the_other_measures(device):
    a = torch.tensor([[0, 0, 0, 4, 2, 2, 0.0]], device=device)
    b = torch.tensor([[1, 0, 1, 1, 4, 2, math.pi / 2], [9, 9, 9, 1, 1, 1, 0]], device=device)
    ops.boxes_overlap_bev_gpu(a, b, out := a.new_empty(1, 2))
    for got, expected in (
        (out, [3, 0]),
        (ops.boxes_overlap_bev(a, b), [3, 0]),
        (ops.boxes_iou_bev(a, b), [3 / 9, 0]),
        (ops.boxes_bev_iou_cpu(a.cpu().numpy(), b.cpu().numpy()), [3 / 9, 0]),
        (ops.boxes_iou3d(a, b), [3 / 21, 0]),
        (ops.boxes_aligned_iou3d_gpu(a, b[:1]), [3 / 21]),
        (ops.box_iou_rotated(a[:, [0, 1, 3, 4, 6]], b[:, [0, 1, 3, 4, 6]], "iof"), [3 / 8, 0]),
    ):
        assert got.tolist() == [pytest.approx(expected)]
    points = torch.tensor([[[0, 0, 0.5], [0, 0, 1.5], [0, 0, 2.5], [0, 0, -0.5]]], device=device)
    both = torch.cat((a, b))[None]
    assert ops.points_in_boxes_part(points, both).tolist() == [[0, 0, 1, -1]]
    assert ops.points_in_boxes_all(points, both).tolist() == [[[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 0]]]


def test_a_box_holds_its_bottom_and_top_in_double(device):
    boxes = torch.rand(500, 1, 7, dtype=torch.float64, device=device) * 3 - 1
    points = boxes[..., :3].repeat(1, 2, 1)
    points[:, 1, 2] += boxes[:, 0, 5].abs()
    assert ops.points_in_boxes_all(points, boxes).all()


def test_no_boxes_is_valid(device):
    none = torch.zeros(0, 7, device=device)
    scores, one = none[:, 0], torch.ones(1, 7, device=device)
    for dets, keep in (
        ops.nms(none[:, :4], scores, 0.5),
        ops.soft_nms(scores, scores),
        ops.batched_nms(none[:, :4], scores, scores.long(), {"iou_threshold": 0.5}),
    ):
        assert (dets.shape, keep.shape) == ((0, 5), (0,))
    assert ops.nms_rotated(none[:, :5], scores, 0.5)[0].shape == (0, 6)
    assert ops.nms3d(none, scores, 0.5).shape == ops.circle_nms(none[:, :3], 1).shape == (0,)
    assert (ops.boxes_iou3d(none, one).shape, ops.boxes_iou3d(one, none).shape) == ((0, 1), (1, 0))
    assert ops.points_in_boxes_part(one[None, :, :3], none[None]).tolist() == [[-1]]
    assert ops.CenterDecoder(1, 0)(random_head(0, 1, device)).boxes.shape == (0, 9)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        (r"boxes must be \[N, 4\]", lambda x: ops.nms(x, x[:, 0], 0.5)),
        ("one value for each", lambda x: ops.nms3d(x, x[:2, 0], 0.5)),
        ("threshold is NaN", lambda x: ops.nms3d(x, x[:, 0], math.nan)),
        ("offset", lambda x: ops.nms(x[:, :4], x[:, 0], 0.5, 2)),
        ("method", lambda x: ops.soft_nms(x[:, :4], x[:, 0], method="hard")),
        ("type", lambda x: ops.batched_nms(x[:, :4], x[:, 0], x[:, 0], {"type": "nms_match"})),
        ("iou_threshold", lambda x: ops.batched_nms(x.numpy()[:, :4], x.numpy()[:, 0], x.numpy()[:, 0], {})),
        ("center_range", lambda x: ops.CenterDecoder(1, 0, center_range=50)),
        ("17 heads", lambda x: ops.CenterDecoder(1, 0)([random_head(1, 1, "cpu")] * 17)),
        ("B, H or W", lambda x: ops.CenterDecoder(1, 0)([random_head(n, 1, "cpu") for n in (1, 2)])),
        ("equally many", lambda x: ops.paired_boxes_iou3d_gpu(x, x[:1])),
        ("needs hm or heatmap", lambda x: ops.CenterDecoder(1, 0)({**random_head(1, 1, "cpu"), "iou": x})),
        ("cell_size", lambda x: ops.CenterDecoder(0, 0)(random_head(1, 1, "cpu"))),
    ],
)
def test_bad_arguments_are_named(words, call):
    with pytest.raises((ValueError, RuntimeError), match=words):
        call(torch.ones(3, 7))


def test_voxelization(device):
    points = torch.rand(900, 4) * 5 - 0.5
    cells, voxels = points[:, :3].floor().int().flip(1), {}
    inside = ((cells >= 0) & (cells < 4)).all(1)
    for point, cell in zip(points[inside].tolist(), map(tuple, cells[inside].tolist()), strict=True):
        voxels.setdefault(cell, []).append(point)
    layer = ops.Voxelization([1, 1, 1], [0, 0, 0, 4, 4, 4], 6, (20, 50))
    for most in (20, 50):
        held, coordinates, counts = layer.train(most == 20)(points.to(device))
        assert [*map(tuple, coordinates.tolist())] == [*voxels][:most]
        assert counts.tolist() == [min(len(own), 6) for own in voxels.values()][:most]
        assert held.tolist() == [(own + [[0] * 4] * 6)[:6] for own in voxels.values()][:most]
    dynamic = ops.Voxelization([1, 1, 1], [0, 0, 0, 4, 4, 4], -1)(points.to(device))
    assert torch.equal(dynamic.cpu(), cells.where(inside[:, None], -1))


def random_head(items, classes, device):
    channels = {"hm": classes, "center": 2, "center_z": 1, "dim": 3, "rot": 2, "vel": 2}
    return {name: torch.randn(items, own, 20, 30, device=device) for name, own in channels.items()}


def test_the_decoder_does_what_pytorch_does(device):
    heads = [random_head(2, 1, device), random_head(2, 3, device)]
    decoder = ops.CenterDecoder(
        (0.6, 0.4),
        (-9, -4),
        score_threshold=0.8,
        center_range=[-8, -9, -1, 9, 3, 9],
        max_candidates=60,
        max_kept=25,
    )
    expected = []
    for item in range(2):
        for first, head in enumerate(heads):
            scores, best = head["hm"][item].flatten().sigmoid().topk(60)
            label, y, x = best // 600, best % 600 // 30, best % 30
            at = {name: maps[item, :, y, x] for name, maps in head.items()}
            centre = (x + at["center"][0]) * 0.6 - 9, (y + at["center"][1]) * 0.4 - 4, at["center_z"][0]
            rows = torch.stack(
                (
                    *centre,
                    *at["dim"].exp(),
                    at["rot"][1].atan2(at["rot"][0]),
                    scores,
                    label + first,
                    *at["vel"],
                ),
                1,
            )
            rows = rows[
                (scores > 0.8) & (centre[0] >= -8) & (centre[0] <= 9) & (centre[1] <= 3) & (centre[2] >= -1)
            ]
            expected.append(rows[ops.nms3d(rows[:, :7], rows[:, 7], 0.2)[:25]])
    found = decoder(heads)
    torch.testing.assert_close(found.values, torch.cat(expected))
    assert found.batch.tolist() == [n // 2 for n, rows in enumerate(expected) for _ in rows]
    assert (found.boxes.shape[1], found.labels.max(), found.scores.min() > 0.8) == (9, 3, True)

    names = {"hm": "heatmap", "center": "reg", "center_z": "height"}
    others = [
        {names.get(name, name): x.flip(1) if name == "rot" else x for name, x in head.items()}
        for head in heads
    ]
    assert torch.equal(decoder(others).values, found.values)
