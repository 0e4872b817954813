"""The alias changes sys.modules for good, so each case runs in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import voxconv


def run(folder, program):
    script = folder / "program.py"
    script.write_text(textwrap.dedent(program))
    path = os.pathsep.join([str(Path(voxconv.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    result = subprocess.run(
        [sys.executable, script], env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_is_opt_in_and_gives_the_same_objects(tmp_path):
    # Stands for an installed MinkowskiEngine that no longer loads.
    (tmp_path / "MinkowskiEngine.py").write_text("raise OSError('the real one')")
    run(
        tmp_path,
        """
        import importlib.util, sys
        import pytest
        import voxconv.minkowski as ours
        from voxconv.minkowski.modules import resnet_block

        with pytest.raises(OSError, match="the real one"):
            import MinkowskiEngine
        convolution, network = ours.MinkowskiConvolution, ours.MinkowskiNetwork
        ours.install_as_minkowski_engine()
        before = dict(sys.modules), list(sys.path)
        ours.install_as_minkowski_engine()
        assert (sys.modules, sys.path) == before

        import MinkowskiEngine as ME
        import MinkowskiEngine.MinkowskiFunctional as MEF
        import MinkowskiEngine.MinkowskiSparseTensor as sparse_tensor
        import MinkowskiEngine.utils.collation
        import MinkowskiEngineBackend._C as compiled
        import MinkowskiFunctional
        from MinkowskiCommon import convert_to_int_list
        from MinkowskiEngine import MinkowskiOps, MinkowskiTensorField
        from MinkowskiEngine.MinkowskiConvolution import MinkowskiConvolution, MinkowskiConvolutionBase
        from MinkowskiEngine.MinkowskiNetwork import MinkowskiNetwork
        from MinkowskiEngine.modules.resnet_block import BasicBlock
        from MinkowskiEngine.utils.quantization import sparse_quantize
        from MinkowskiSparseTensor import SparseTensor

        assert ME is ours and importlib.util.find_spec("MinkowskiEngine")
        assert MEF is MinkowskiFunctional is ours.MinkowskiFunctional
        assert MinkowskiOps is ours.MinkowskiOps
        assert SparseTensor is sparse_tensor.SparseTensor is ours.SparseTensor
        assert MinkowskiTensorField.TensorField is ours.TensorField
        assert MinkowskiConvolution is ME.MinkowskiConvolution is convolution
        assert MinkowskiNetwork is ME.MinkowskiNetwork is network
        assert issubclass(convolution, MinkowskiConvolutionBase)
        assert BasicBlock is resnet_block.BasicBlock
        assert sparse_quantize is ours.utils.sparse_quantize
        assert compiled.RegionType is ours.RegionType and compiled.CoordinateMapKey is ours.CoordinateMapKey
        assert convert_to_int_list(2, 3) == [2, 2, 2]
        with pytest.raises(ModuleNotFoundError):
            import MinkowskiEngine.absent

        modules = {id(module): vars(module) for module in sys.modules.values() if hasattr(module, "__dict__")}
        files = [names["__file__"] for names in modules.values() if "minkowski" in str(names.get("__file__"))]
        assert len(files) == len(set(files))
        assert not {"utils", "modules", "diagnostics"} & set(sys.modules)
        """,
    )


def test_refuses_when_the_real_one_is_imported(tmp_path):
    (tmp_path / "MinkowskiEngine.py").write_text("REAL = True")
    run(
        tmp_path,
        """
        import sys
        import MinkowskiEngine, pytest, voxconv.minkowski

        with pytest.raises(ImportError, match="MinkowskiEngine is already imported.*MinkowskiEngine.py"):
            voxconv.minkowski.install_as_minkowski_engine()
        assert sys.modules["MinkowskiEngine"].REAL and "MinkowskiOps" not in sys.modules
        """,
    )


def test_reaches_spawned_workers(tmp_path):
    (tmp_path / "through_engine.py").write_text(
        "from MinkowskiEngine.modules.resnet_block import BasicBlock as Class\ndef get(): return Class"
    )
    (tmp_path / "through_backend.py").write_text(
        "from MinkowskiEngineBackend._C import RegionType as Class\ndef get(): return Class"
    )
    run(
        tmp_path,
        """
        if __name__ == "__main__":
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor
            import voxconv.minkowski

            voxconv.minkowski.install_as_minkowski_engine()
            import through_backend, through_engine

            for library in (through_engine, through_backend):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    assert pool.submit(library.get).result() is library.Class
        """,
    )


def test_submodules_have_the_names_that_other_layers_import(tmp_path):
    run(
        tmp_path,
        """
        import pytest, torch, voxconv.minkowski as ME
        from voxconv.minkowski import MinkowskiFunctional, MinkowskiOps

        for module in (MinkowskiFunctional, MinkowskiOps):
            assert (module.SparseTensor, module.TensorField) == (ME.SparseTensor, ME.TensorField)
        ME.install_as_minkowski_engine()
        from MinkowskiCommon import StrideType, get_minkowski_function, get_postfix, prep_args
        from MinkowskiEngine.MinkowskiCoordinateManager import CoordsManager, set_coordinate_map_type
        from MinkowskiEngine.MinkowskiKernelGenerator import save_ctx
        from MinkowskiEngine.MinkowskiTensor import COORDINATE_KEY_DIFFERENT_ERROR
        from MinkowskiEngine.MinkowskiTensorField import create_splat_coordinates
        from MinkowskiEngine.sparse_matrix_functions import spmm_average
        from MinkowskiEngine.utils.init import _calculate_correct_fan

        corners = create_splat_coordinates(torch.tensor([[1, -0.5, 2.5]]))
        assert corners.tolist() == [[1, -1, 2], [1, -1, 3], [1, 0, 2], [1, 0, 3]]
        rows, cols, matrix = torch.tensor([1, 0, 1]), torch.arange(3), torch.tensor([[1.0], [2], [4]])
        averaged = [part.tolist() for part in spmm_average(rows, cols, (2, 3), matrix)]
        assert averaged == [[[2], [2.5]], [[0, 1, 1], [1, 0, 2]], [1, 0.5, 0.5]]
        assert prep_args(1, 2, 3, 1, ME.RegionType.HYPER_CROSS, 2)[2].tolist() == [3, 3]
        assert _calculate_correct_fan(torch.empty(27, 2, 5), "fan_out") == 135
        x = ME.SparseTensor(matrix, torch.IntTensor([[0, 0], [0, 1], [0, 2]]))
        assert MinkowskiOps._tuple_operator(x, x, operator=sum).F.tolist() == [[2], [4], [8]]
        with pytest.raises(ValueError, match="ConvolutionForwardCPU"):
            get_minkowski_function("ConvolutionForward", matrix)
        """,
    )


def test_spconv_and_cumm_resolve_in_spawned_workers_too(tmp_path):
    run(
        tmp_path,
        """
        import multiprocessing

        def count(points):
            import cumm.tensorview as tv
            from spconv.utils import Point2VoxelCPU3d

            generator = Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 10, 5)
            return generator.point_to_voxel(tv.from_numpy(points))[2].numpy().tolist()

        if __name__ == "__main__":
            import numpy as np
            import pytest
            import voxconv

            voxconv.spconv.install_as_spconv()
            voxconv.spconv.install_as_spconv()
            import spconv
            import spconv.pytorch.ops
            from spconv.core import ConvAlgo
            from spconv.modules import SparseModule
            from spconv.pytorch.conv import SparseConvolution
            from spconv.pytorch.identity import Identity
            from spconv.pytorch.modules import is_spconv_module
            from spconv.pytorch.utils import PointToVoxel

            assert spconv is voxconv.spconv and float(spconv.__version__[2:]) >= 2.2
            assert spconv.SubMConv3d is spconv.pytorch.SubMConv3d and Identity is spconv.pytorch.Identity
            assert spconv.conv.SparseConvolution is spconv.pytorch.conv.SparseConvolution is SparseConvolution
            with pytest.raises(ImportError):
                from spconv.utils import VoxelGenerator
            for method in ("spawn", "fork"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(count, (np.array([[0.5, 0, 0], [2, 2, 2], [0, 0.5, 0]]),)) == [2, 1]
        """,
    )


@pytest.mark.parametrize(("version", "other"), [("1.4", "2.1"), ("2.1", "1.4")])
def test_torchsparse_resolves_to_the_chosen_version(tmp_path, version, other):
    run(
        tmp_path,
        f"""
        import multiprocessing

        def version():
            import torchsparse

            return torchsparse.__version__

        if __name__ == "__main__":
            import pytest
            from voxconv.torchsparse import install_as_torchsparse

            with pytest.raises(ValueError, match="'1.4' or '2.1'"):
                install_as_torchsparse("2.0")
            install_as_torchsparse("{version}")
            install_as_torchsparse("{version}.0")
            with pytest.raises(ImportError, match="already imported"):
                install_as_torchsparse("{other}")
            import torchsparse.nn.functional as F
            from torchsparse import SparseTensor, nn, tensor
            from torchsparse.nn.functional.devoxelize import calc_ti_weights
            from torchsparse.nn.modules.conv import Conv3d
            from torchsparse.nn.utils import fapply, get_kernel_offsets
            from torchsparse.utils.collate import sparse_collate_fn
            from torchsparse.utils.quantize import sparse_quantize

            assert Conv3d is nn.Conv3d and calc_ti_weights is F.calc_ti_weights
            assert SparseTensor is tensor.SparseTensor
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(version) == version() == "{version}.0"
        """,
    )
