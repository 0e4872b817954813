"""The optional headers, compiled as their users would. PyTorch is the other side of DLPack."""

import ctypes
import itertools
import subprocess
from pathlib import Path

import pytest
import torch
from programs import program
from torch.utils.dlpack import from_dlpack, to_dlpack

ROOT = Path(__file__).parents[2]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Werror"]


def compile_into(output, source, *command):
    folder = program("")
    links = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lvoxconv_runtime", "-lvoxconv"]
    source = ROOT / "tests/standalone/headers" / source
    subprocess.run([*command, *WARNINGS, f"-I{ROOT}/include", source, *links, "-o", output], check=True)
    return output


@pytest.mark.parametrize("standard", ["c++11", "c++20"])
def test_handles_own_their_objects_and_failures_throw(device, standard, tmp_path):
    handles = compile_into(tmp_path / "handles", "handles.cpp", "c++", f"-std={standard}")
    subprocess.run([handles, device.type], check=True)


def function(library, name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, library))


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    theirs = Path(torch.__file__).parent / "include/ATen/dlpack.h"
    path = tmp_path_factory.mktemp("dlpack") / "round_trip.so"
    compile_into(path, "round_trip.c", "cc", "-std=c11", "-shared", "-fPIC", "-include", theirs)
    pointer, text = ctypes.c_void_p, ctypes.c_char_p
    call = function(ctypes.CDLL(path), "round_trip", text, ctypes.c_int32, pointer, pointer)
    unwrap = function(ctypes.pythonapi, "PyCapsule_GetPointer", pointer, ctypes.py_object, text)
    wrap = function(ctypes.pythonapi, "PyCapsule_New", ctypes.py_object, pointer, text, pointer)

    def run(tensor, device=None):
        capsule, out = to_dlpack(tensor), pointer()
        ordinal = 0 if (device or tensor.device.type) == "cuda" else -1
        if failure := call(ordinal, unwrap(capsule, b"dltensor"), ctypes.byref(out)):
            raise ValueError(failure.decode())
        return from_dlpack(wrap(out, b"dltensor", None))

    return run


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "uint8", "bool"])
def test_a_tensor_keeps_its_memory_and_type(device, round_trip, dtype):
    if dtype == "bool" and torch.__version__ < "2.2":
        pytest.skip("this PyTorch does not lend bool tensors")
    given = torch.arange(24, device=device).view(4, 6).to(getattr(torch, dtype))[1:, 2:5]
    back = round_trip(given)
    assert back.data_ptr() == given.data_ptr()
    torch.testing.assert_close(back, given.byte() if dtype == "bool" else given, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "matrix"),
    [((), (1, 1)), ((5,), (5, 1)), ((27, 4, 8), (108, 8)), ((0, 3), (0, 3)), ((2, 3, 0), (6, 0))],
)
def test_leading_axes_become_rows(device, round_trip, shape, matrix):
    given = torch.rand(shape, device=device)
    assert torch.equal(round_trip(given), given.view(matrix))


def test_a_view_is_taken_just_if_its_elements_lie_as_rows(round_trip):
    places = torch.arange(4 * 4 * 4, dtype=torch.int32).view(4, 4, 4)
    cuts = [slice(None), slice(1, 2), slice(1, 3), slice(None, None, 2)]
    taken = 0
    for order, cut in itertools.product(itertools.permutations(range(3)), itertools.product(cuts, repeat=3)):
        given = places.permute(order)[cut]
        rows = given.flatten(0, 1)
        steps = set(rows[:, 0].diff().tolist())
        if (rows.diff() == 1).all() and len(steps) <= 1 and all(step >= rows.shape[1] for step in steps):
            assert torch.equal(round_trip(given), rows)
            taken += 1
        else:
            with pytest.raises(ValueError, match="contiguous copy"):
                round_trip(given)
    assert 0 < taken < 6 * 64


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (torch.zeros(3).expand(2, 3), "contiguous copy"),
        (torch.zeros(2, 3, dtype=torch.int64), "code 0, 64 bits"),
        (torch.zeros(2, 3, dtype=torch.complex64), "code 5, 64 bits"),
    ],
)
def test_other_tensors_are_refused(round_trip, given, words):
    with pytest.raises(ValueError, match=words):
        round_trip(given)


def test_a_tensor_on_another_device_is_refused(gpu, round_trip):
    with pytest.raises(ValueError, match="the context on cpu"):
        round_trip(torch.zeros(2, 3, device=gpu), "cpu")
    with pytest.raises(ValueError, match="the context on cuda:0"):
        round_trip(torch.zeros(2, 3), "cuda")
