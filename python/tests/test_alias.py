"""The alias changes sys.modules for good, so each case runs in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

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
