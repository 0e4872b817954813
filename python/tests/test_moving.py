"""Tensors that are pickled, copied or moved to another device."""

import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
from clouds import random_coordinates, random_tensor
from conftest import require_gpu
from torch.testing import assert_close
from torch.utils.data import DataLoader

import voxconv.minkowski as ME

Mode = ME.SparseTensorQuantizationMode


def pickled(tensors):
    return pickle.loads(pickle.dumps(tensors))


def saved_for_the_cpu(tensors):
    file = io.BytesIO()
    torch.save(tensors, file)
    file.seek(0)
    return torch.load(file, "cpu", weights_only=False)


def moved(tensors):
    """One by one, to the other kind of device."""
    require_gpu()
    return [tensor.cpu() if tensor.is_cuda else tensor.cuda() for tensor in tensors]


def moved_and_back(tensors):
    return moved(moved(tensors))


WAYS = [pickled, saved_for_the_cpu, moved, moved_and_back, copy.deepcopy, lambda xs: list(map(copy.copy, xs))]


@pytest.fixture(params=WAYS, ids=["pickle", "save", "move", "round trip", "deepcopy", "copy"])
def way(request):
    return request.param


def repeated(device="cpu", **options):
    coordinates = torch.IntTensor([[0, x] for x in (0, 0, 1, 1, 2)])
    return ME.SparseTensor(torch.arange(5.0)[:, None], coordinates, device=device, **options)


def plain(device, **layout):
    return random_tensor(device, **layout).detach()


def assert_equal(actual, expected):
    assert type(actual) is type(expected) and actual.tensor_stride == expected.tensor_stride
    assert actual.C.device == actual.F.device
    assert_close((actual.F, actual.C), (expected.F, expected.C), check_device=False, equal_nan=True)


@pytest.mark.parametrize("asked_before", [False, True])
def test_the_constructor_rows_are_kept(device, way, asked_before):
    x = repeated(device, quantization_mode=Mode.UNWEIGHTED_SUM)
    if asked_before:
        assert len(x.unique_index) + len(x.inverse_mapping) + len(x.C) + len(x.decomposed_features) == 12
    (twin,) = way([x])
    assert_equal(twin, x)
    assert (twin.unique_index.tolist(), twin.inverse_mapping.tolist()) == ([0, 2, 4], [0, 0, 1, 1, 2])
    assert {twin.unique_index.device, twin.decomposition_permutations[0].device} == {twin.device}
    assert twin.slice(twin).F.flatten().tolist() == [1, 1, 5, 5, 4]
    assert (twin.quantization_mode, twin._rows.reduction) == (Mode.UNWEIGHTED_SUM, x._rows.reduction)


def test_a_layer_output_gains_no_constructor_rows(device, way):
    (twin,) = way([ME.MinkowskiReLU()(repeated(device))])
    assert not hasattr(twin, "unique_index")


class Labelled(ME.SparseTensor):
    def __init__(self, name, device):
        super().__init__(torch.ones(1, 1), torch.IntTensor([[0, 0]]), device=device)
        self.names = [name]


def test_subclasses_and_attributes_are_kept(device, way):
    x = Labelled("chair", device)
    (twin,) = way([x])
    assert_equal(twin, x)
    assert twin.names == ["chair"] and copy.deepcopy(x).names is not x.names


def test_empty_items_at_the_end_are_kept(device, way):
    x = plain(device, batch_size=3)
    for mask in (x.C[:, 0] == 0, x.C[:, 0] < 0):
        kept = ME.MinkowskiPruning()(x, mask)
        (twin,) = way([kept])
        assert len(twin.decomposed_features) == 3
        assert_equal(ME.MinkowskiGlobalSumPooling()(twin), ME.MinkowskiGlobalSumPooling()(kept))


def test_a_field_and_its_voxels_stay_together(device, way):
    points = random_coordinates().to(device) * torch.tensor([1, 0.4, 0.4, 0.4], device=device)
    points[3, 1] = torch.nan
    field = ME.TensorField(
        torch.randn(len(points), 2, device=device), points, quantization_mode=Mode.MAX_POOL
    )
    with pytest.warns(RuntimeWarning, match="not finite"):
        x = field.sparse()
    coarse = ME.MinkowskiAvgPooling(2, 2, dimension=3)(x)
    twin_coarse, twin_field, twin = way([coarse, field, x])
    assert_equal(twin_field, field)
    assert_equal(twin.cat_slice(twin_field), x.cat_slice(field))
    assert_equal(twin_coarse.slice(twin_field), coarse.slice(field))
    assert_equal(twin_field.sparse(coordinate_map_key=twin.coordinate_map_key), x)


def test_tensors_keep_sharing_their_maps(device, way):
    x = plain(device)
    other = plain(device, seed=1, manager=x.coordinate_manager)
    pooled = ME.MinkowskiGlobalAvgPooling()(x)
    a, b, c, twin_pooled, apart = way([x, 2 * x, other, pooled, plain(device)])
    assert a.coordinate_map_key == b.coordinate_map_key == x.coordinate_map_key
    assert c.coordinate_map_key == other.coordinate_map_key
    assert twin_pooled.coordinate_map_key == a.coordinate_manager.origin()
    assert apart.coordinate_manager is not a.coordinate_manager
    assert_equal(a + c, x + other)
    assert_equal(
        ME.MinkowskiBroadcastAddition()(b, twin_pooled), ME.MinkowskiBroadcastAddition()(2 * x, pooled)
    )


def test_a_transposed_layer_returns_to_the_same_voxels(device, way):
    down, up = ME.MinkowskiSumPooling(2, 2, dimension=3), ME.MinkowskiPoolingTranspose(2, 2, dimension=3)
    first = plain(device, span=8)
    x = plain(device, span=8, seed=1, manager=first.coordinate_manager)
    coarse = down(down(x))
    pruned = ME.MinkowskiPruning()(coarse, coarse.F[:, 0] > 0)
    unrelated = plain(device, span=2, stride=4, manager=x.coordinate_manager)
    down(first)
    for deep in (coarse, pruned, ME.MinkowskiSumPooling(4, 4, dimension=3)(x), unrelated):
        (twin,) = way([deep])
        assert_equal(up(up(twin)), up(up(deep)))
    twin, skip = way([pruned, x])
    assert up(up(twin)).coordinate_map_key == skip.coordinate_map_key


def test_coordinates_off_their_stride_are_kept(device, way):
    x = ME.SparseTensor(torch.randn(3, 1), torch.IntTensor([[0, 1], [0, 3], [0, 6]]), 2, device=device)
    pool = ME.MinkowskiSumPooling(3, 2, dimension=1)
    twin, coarse = way([x, pool(x)])
    assert_equal(pool(twin), pool(x))
    assert_equal(coarse, pool(x))


def test_a_manager_and_its_keys_are_pickled(device):
    x = plain(device)
    other = plain(device, seed=1, manager=x.coordinate_manager)
    manager, key, twin = pickled((x.coordinate_manager, other.coordinate_map_key, x))
    assert twin.coordinate_manager is manager
    assert torch.equal(manager.get_coordinates(key), other.C)
    assert pickled(ME.CoordinateManager(2)).D == 2


def test_loaded_tensors_join_the_shared_manager(device):
    files = [pickle.dumps(plain(device, seed=seed)) for seed in range(2)]
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    a, b = map(pickle.loads, files)
    assert a.coordinate_manager is b.coordinate_manager is ME.global_coordinate_manager()
    assert torch.equal(b.C.cpu(), random_coordinates(seed=1))


@pytest.mark.parametrize("kind", [ME.SparseTensor, ME.TensorField])
def test_pickles_that_call_the_constructor_load(kind):
    class Older:
        def __reduce__(self):
            arguments = torch.ones(1, 1), torch.IntTensor([[0, 2]]), [2]
            return kind, arguments, {"quantization_mode": Mode.MAX_POOL}

    x = pickled(Older())
    assert (type(x), x.C.tolist(), x.tensor_stride, x.quantization_mode) == (
        kind,
        [[0, 2]],
        [2],
        Mode.MAX_POOL,
    )


@pytest.mark.skipif(not hasattr(torch.serialization, "safe_globals"), reason="PyTorch is too old")
def test_a_safe_load_needs_only_public_classes(tmp_path):
    torch.save(repeated(), tmp_path / "x.pt")
    with torch.serialization.safe_globals([ME.SparseTensor, Mode]):
        assert torch.load(tmp_path / "x.pt", weights_only=True).unique_index.tolist() == [0, 2, 4]


def _collate(_):
    x = repeated()
    return {"x": x, "labels": 2 * x}


def test_a_loader_worker_makes_tensors(device):
    loader = DataLoader(range(2), num_workers=1, collate_fn=_collate, pin_memory=device.type == "cuda")
    batches = list(loader)
    assert len(batches) == 2
    for batch in batches:
        assert device.type == "cpu" or batch["x"].is_pinned()
        x, labels = (batch[name].to(device, non_blocking=True) for name in ("x", "labels"))
        assert (x.unique_index.tolist(), x.inverse_mapping.tolist()) == ([0, 2, 4], [0, 0, 1, 1, 2])
        assert ME.cat(x, labels).F.tolist() == [[0, 0], [2, 4], [4, 8]]


def test_to_takes_the_arguments_of_pytorch_and_keeps_gradients(device):
    x = random_tensor("cpu")
    like = random_tensor(device, dtype=torch.float64)
    for y in (
        x.to(device, torch.float64),
        x.to(like),
        x.to(like.F),
        x.to(dtype=torch.float64).to(device=device),
    ):
        assert (y.dtype, y.device, y.C.device, x.dtype) == (torch.float64, device, device, torch.float32)
        out = ME.MinkowskiGlobalSumPooling()(y).cpu()
        assert torch.equal(torch.autograd.grad(out.F.sum(), x.F)[0], torch.ones_like(x.F))
    x.cpu().detach()
    assert x.requires_grad
    with pytest.raises(ValueError, match="not on meta"):
        x.to("meta")


def test_a_converted_tensor_has_its_own_copy_of_the_coordinates(device):
    x = ME.SparseTensor(torch.ones(1, 1), torch.tensor([[0, 5]]).int(), device=device)
    before = x.C
    x.to(torch.float64).C.add_(1)
    assert before.tolist() == [[0, 5]]


def test_a_tensor_comes_back_to_its_map_and_holds_no_copy(gpu):
    x = random_tensor("cpu")
    there = x.to(gpu)
    assert there.cpu().coordinate_manager is x.coordinate_manager
    assert there.cpu().coordinate_map_key == x.coordinate_map_key
    gc.disable()
    try:
        held = weakref.ref(there._rows), weakref.ref(there.coordinate_manager)
        del there
        assert [reference() for reference in held] == [None, None]
    finally:
        gc.enable()
