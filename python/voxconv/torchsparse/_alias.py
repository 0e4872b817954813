"""Answers to TorchSparse's module names, for code that cannot be edited."""

import sys
from pathlib import Path

from .._core.alias import install_as

_PACKAGES = {"1.4": "v14", "2.1": "v21"}
# TorchSparse's files, under each module of ours that has all their names.
_FILES = {
    "": "tensor operators version",
    ".nn": "modules modules.activation modules.conv modules.crop modules.norm modules.pooling",
    ".nn.functional": "activation conv count crop devoxelize downsample hash pooling query voxelize",
    ".nn.utils": "apply kernel",
    ".utils": "collate quantize utils",
}


def install_as_torchsparse(version: str) -> None:
    """Makes `import torchsparse`, and imports of its submodules, give version "1.4" or "2.1".

    It lasts for the life of the process, and reaches the workers that `multiprocessing` starts afterwards.
    Calling it again does nothing. Raises ImportError if another TorchSparse, or the other version, is
    already imported.
    """
    release = ".".join(str(version).split(".")[:2])
    if release not in _PACKAGES:
        raise ValueError(f"version must be {' or '.join(map(repr, _PACKAGES))}, not {version!r}")
    package = f"{__name__.rpartition('.')[0]}.{_PACKAGES[release]}"
    files = {**_FILES, ".backbones": "modules modules.blocks resnet unet"} if release == "2.1" else _FILES
    views = {}
    for parent, names in files.items():
        contents = vars(sys.modules[package + parent])
        public = {key: value for key, value in contents.items() if key == "__version__" or key[0] != "_"}
        views.update({f"torchsparse{parent}.{name}": public for name in names.split()})
    synonyms = {"torchsparse.nn.functional.conv.conv_config": "torchsparse.nn._conv_config"}
    install_as(
        "torchsparse",
        sys.modules[package],
        views=views,
        synonyms=synonyms if release == "2.1" else {},
        stand_ins=Path(__file__).parent / "_alias_path" / release,
        installer=install_as_torchsparse.__name__,
    )
