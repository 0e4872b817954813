"""What is timed: the tests, the scenes, the engines, and their combinations."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Test:
    title: str
    by_profiler: bool = False  # on a GPU; otherwise by the wall clock
    of_layer: bool = True


# The profiler slows every later launch of its process, so its tests come last.
TESTS = {
    "fresh": Test("3x3x3 from fresh coordinates"),
    "network": Test("MinkUNet34C from fresh coordinates", of_layer=False),
    "training": Test("MinkUNet34C training step", of_layer=False),
    "forward": Test("3x3x3 forward, map cached", by_profiler=True),
    "tf32": Test("3x3x3 forward, map cached", by_profiler=True),
    "backward": Test("3x3x3 forward and both gradients", by_profiler=True),
}
TF32_CHANNELS = (64, 128)


@dataclass(frozen=True)
class EngineEntry:
    title: str
    package: str = ""  # that must be importable; none for voxconv_bench
    adapter: str = ""  # a module of engines/ and a class in it, or voxconv_bench's path
    is_ours: bool = False


ENGINES = {
    "c": EngineEntry("voxconv, C", adapter="auto", is_ours=True),
    "c-mma": EngineEntry("voxconv, C, mma.sync", adapter="mma", is_ours=True),
    "pytorch": EngineEntry("voxconv, PyTorch", "voxconv", "minkowski.Voxconv", is_ours=True),
    "flexgemm": EngineEntry("FlexGEMM", "flex_gemm", "flexgemm.FlexGemm"),
    "flexgemm-tiles": EngineEntry("FlexGEMM, small tiles", "flex_gemm", "flexgemm.FlexGemmSmallTiles"),
    "torchsparse": EngineEntry("TorchSparse++", "torchsparse", "torchsparse.TorchSparse"),
    "spconv": EngineEntry("spconv", "spconv", "spconv.Spconv"),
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
    scene: SceneSpec
    channels: int = 0  # in and out, of a layer


@dataclass(frozen=True)
class Setup:
    """What all the processes of a comparison share."""

    cases: tuple[Case, ...]
    on_gpu: bool
    threads: int
    build: Path
    folder: Path  # for voxels and references

    @property
    def device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def dtype(self, case: Case) -> str:
        """As voxconv_bench names it."""
        return "f32" if not self.on_gpu else "tf32" if case.test == "tf32" else "f16"

    def voxel_file(self, scene: SceneSpec) -> Path:
        return self.folder / f"{scene.name}.voxels"


def list_cases(tests: list[str], scenes: list[SceneSpec], channels: list[int]) -> tuple[Case, ...]:
    """Training runs on the largest batches only."""
    largest = max(scene.batch for scene in scenes)
    return tuple(
        Case(name, scene, width)
        for name, test in TESTS.items()
        if name in tests
        for scene in scenes
        if name != "training" or scene.batch == largest
        for width in (channels if test.of_layer else [0])
        if name != "tf32" or width in TF32_CHANNELS
    )
