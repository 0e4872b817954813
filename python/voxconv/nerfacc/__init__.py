"""nerfacc 0.5's estimators and volume rendering, on the CPU and on GPUs. See docs/fields.md."""

import sys as _sys
from pathlib import Path as _Path

from .._core.alias import install_as as _install_as
from .._core.compiling import run_uncompiled as _run_uncompiled
from .data_specs import RayIntervals, RaySamples
from .estimators.occ_grid import OccGridEstimator
from .estimators.prop_net import PropNetEstimator
from .grid import ray_aabb_intersect, traverse_grids, traverse_voxels
from .losses import distortion
from .pack import pack_info
from .pdf import importance_sampling, searchsorted
from .scan import exclusive_prod, exclusive_sum, inclusive_prod, inclusive_sum
from .version import __version__
from .volrend import (
    accumulate_along_rays,
    render_transmittance_from_alpha,
    render_transmittance_from_density,
    render_visibility_from_alpha,
    render_visibility_from_density,
    render_weight_from_alpha,
    render_weight_from_density,
    rendering,
)

__all__ = [
    "OccGridEstimator",
    "PropNetEstimator",
    "RayIntervals",
    "RaySamples",
    "__version__",
    "accumulate_along_rays",
    "distortion",
    "exclusive_prod",
    "exclusive_sum",
    "importance_sampling",
    "inclusive_prod",
    "inclusive_sum",
    "install_as_nerfacc",
    "pack_info",
    "ray_aabb_intersect",
    "render_transmittance_from_alpha",
    "render_transmittance_from_density",
    "render_visibility_from_alpha",
    "render_visibility_from_density",
    "render_weight_from_alpha",
    "render_weight_from_density",
    "rendering",
    "searchsorted",
    "traverse_grids",
    "traverse_voxels",
]


def install_as_nerfacc() -> None:
    """Makes `import nerfacc` give this package, in this process and the workers that it starts afterwards.

    Raises ImportError if another nerfacc is already imported.
    """
    stand_ins = _Path(__file__).parent / "_alias_path"
    _install_as(
        "nerfacc",
        _sys.modules[__name__],
        views={},
        synonyms={},
        stand_ins=stand_ins,
        installer="install_as_nerfacc",
    )


_run_uncompiled(__name__)
