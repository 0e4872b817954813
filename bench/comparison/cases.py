"""What is timed: the tests, the scenes, the engines, and their combinations."""

import re
from dataclasses import dataclass
from pathlib import Path

DTYPES = {"f16": "fp16", "f32": "fp32", "tf32": "tf32"}  # as voxconv_bench names them, and as tables do
_WIDTHS = (32, 64, 128, 256)


@dataclass(frozen=True)
class Test:
    title: str
    defaults: dict[str, tuple[int, ...]]  # on a GPU: the types, each with its channels, or 0 for a network
    by_profiler: bool = False  # on a GPU; otherwise by the wall clock
    on_largest_batch: bool = False
    only_from_c: bool = False

    @property
    def of_layer(self) -> bool:
        return self.defaults["f16"] != (0,)


# The profiler slows every later launch of its process, so its tests come last.
TESTS = {
    "fresh": Test("3x3x3 from fresh coordinates", {"f16": _WIDTHS}),
    "network": Test("MinkUNet34C from fresh coordinates", dict.fromkeys(DTYPES, (0,))),
    "training": Test("MinkUNet34C training step", {"f16": (0,)}),
    "forward": Test(
        "3x3x3 forward, map cached", {"f16": _WIDTHS, "f32": _WIDTHS, "tf32": (64, 128)}, by_profiler=True
    ),
    "backward": Test("3x3x3 forward and both gradients", {"f16": _WIDTHS, "f32": _WIDTHS}, by_profiler=True),
    "operators": Test(
        "Memory-bound operators",
        {"f16": (128,), "f32": (128,)},
        by_profiler=True,
        on_largest_batch=True,
        only_from_c=True,
    ),
}


@dataclass(frozen=True)
class EngineEntry:
    title: str
    package: str = ""  # that must be importable; none for voxconv_bench
    adapter: str = ""  # a module of engines/ and a class in it, or voxconv_bench's path
    is_ours: bool = False


ENGINES = {
    "c": EngineEntry("voxconv, C", adapter="auto", is_ours=True),
    "c-mma": EngineEntry("voxconv, C, mma.sync", adapter="mma", is_ours=True),
    "c-fma": EngineEntry("voxconv, C, FMA", adapter="fma", is_ours=True),
    "pytorch": EngineEntry("voxconv, PyTorch", "voxconv", "minkowski.Voxconv", is_ours=True),
    "compiled": EngineEntry("voxconv, compiled", "voxconv", "minkowski.Compiled", is_ours=True),
    "flexgemm": EngineEntry("FlexGEMM", "flex_gemm", "flexgemm.FlexGemm"),
    "flexgemm-tiles": EngineEntry("FlexGEMM, small tiles", "flex_gemm", "flexgemm.FlexGemmSmallTiles"),
    "torchsparse": EngineEntry("TorchSparse++", "torchsparse", "torchsparse.TorchSparse"),
    "spconv": EngineEntry("spconv", "spconv", "spconv.Spconv"),
    "spconv-triton": EngineEntry("spconv-triton", "spconv_triton", "spconv_triton.SpconvTriton"),
    "spira": EngineEntry("Spira", "spira", "spira.Spira"),
}


@dataclass(frozen=True)
class SceneSpec:
    name: str
    cloud: str
    voxel_size: float
    batch: int

    @classmethod
    def parse(cls, text: str) -> "SceneSpec":
        match = re.fullmatch(r"(?:([\w.-]+)=)?(.+?)(?::(\d*\.?\d+)(?::(\d+))?)?", text)
        if not match:
            raise ValueError(text)
        name, cloud, size, batch = match.groups()
        default_name = Path(cloud).stem + (f"x{batch}" if int(batch or 1) > 1 else "")
        return cls(name or default_name, cloud, float(size or 0.05), int(batch or 1))

    @property
    def argument(self) -> str:
        """For voxconv_bench."""
        return f"{self.cloud}:{self.voxel_size}:{self.batch}"

    @property
    def label(self) -> tuple[str, str, str]:
        """The scene, voxel_size and batch columns of voxconv_bench's TSV."""
        return Path(self.cloud).name, f"{self.voxel_size:.6g}", str(self.batch)


@dataclass(frozen=True)
class Case:
    test: str
    dtype: str
    scene: SceneSpec
    channels: int = 0  # in and out, of a layer
    operator: str = ""  # in the results of that test


@dataclass(frozen=True)
class Setup:
    """What all the processes of a comparison share."""

    cases: tuple[Case, ...]
    on_gpu: bool
    threads: int
    build: Path
    folder: Path  # for voxels and references
    repeats: int | None = None  # of voxconv_bench's timings

    @property
    def device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def voxel_file(self, scene: SceneSpec) -> Path:
        return self.folder / f"{scene.name}.voxels"


def list_cases(
    tests: list[str], scenes: list[SceneSpec], dtypes: list[str] | None, channels: list[int] | None
) -> tuple[Case, ...]:
    """Without `dtypes` or `channels`, each test takes its own. Cases in tf32 come last."""
    largest = max(scene.batch for scene in scenes)
    cases = (
        Case(name, dtype, scene, width)
        for name, test in TESTS.items()
        if name in tests
        for dtype in dtypes or test.defaults
        for scene in scenes
        if not test.on_largest_batch or scene.batch == largest
        for width in (test.of_layer and channels) or test.defaults.get(dtype, test.defaults["f16"])
    )
    return tuple(sorted(dict.fromkeys(cases), key=lambda case: case.dtype == "tf32"))
