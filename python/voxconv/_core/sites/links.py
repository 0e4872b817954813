"""What a layer leaves behind, so that a later one can return to its input's rows."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from functools import partial
from typing import Any, TypeVar

from ..maps import Axes, KernelMap, KernelShape
from ..store import output_stride
from .coordinates import Coordinates
from .sites import Route, Sites

_Link = TypeVar("_Link", bound="Link")


class Link:
    """`source` may be edited later. The layer's own sites are kept apart from it."""

    def __init__(
        self, source: Coordinates, sites: Sites, shape: KernelShape, transposed: bool = False
    ) -> None:
        self.source, self.shape, self.transposed = source, shape, transposed
        self._sites: Sites | Callable[[], Sites] = sites

    @property
    def sites(self) -> Sites:
        if callable(self._sites):
            self._sites = self._sites()
        return self._sites

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sites": partial(Sites.of, self.sites.rows(), self.sites.voxels.stride)}

    def __copy__(self: _Link) -> _Link:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def _resize(self, extent: Axes) -> None:
        """Its input has a grid of this size."""
        self.shape = self.shape._replace(extent=extent) if self.shape.extent else self.shape

    def pairs_back(self, sites: Sites) -> KernelMap:
        """The layer's kernel, reversed, from any cells of its output's grid."""
        own = self.sites
        stride = output_stride(own.voxels, self.shape.stride, self.transposed)
        return sites.seated(own.store, stride).pairs_to(own, self.shape, not self.transposed)


def resized(route: Route, extent: Axes) -> tuple[Route, Axes]:
    """A route of strided layers from a grid of another size, and the size at its end."""
    steps = []
    for step, (shape, *others) in route:
        shape = shape._replace(extent=extent)
        steps.append((step, (shape, *others)))
        extent = shape.output_extent()
    return tuple(steps), extent


class Trail:
    """The links of a traced output, without their sites. A plan makes none, so they are found on demand."""

    def __init__(self, links: Mapping[Hashable, Any], end: Sites) -> None:
        self._routes: dict[Hashable, tuple[Link, Route]] = {}
        for key, link in links.items():
            if isinstance(link, Link) and link.sites.store is end.store and link.sites.route is not None:
                bare = copy(link)
                del bare.source, bare._sites
                self._routes[key] = bare, link.sites.route

    def links_from(self, start: Coordinates, sites: Sites, extent: Axes = ()) -> dict[Hashable, Any]:
        """`extent` is that of the start's grid, if it differs from the traced one."""
        links = {}
        for key, (bare, route) in self._routes.items():
            link = links[key] = copy(bare)
            if extent:
                route, own = resized(route, extent)
                link._resize(own)
            link._sites = partial(sites.follow, route)
            link.source = Coordinates(start.spelling, link._sites) if route else start
        return links
