"""One chart of the speed-ups over the fastest peer."""

import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .tables import Section

_SERIES = {"c": ("From C", "#6aa5dc"), "pytorch": ("From PyTorch", "#f0a35e")}
_BAR, _INK = 0.36, "#222222"


def draw(sections: list[Section], path: Path) -> None:
    """The format goes by the name of the file."""
    shown = [section for section in sections if any(map(section.ratios, _SERIES))]
    if not shown:
        raise ValueError("no case has a time of both voxconv and a peer")
    figure = Figure(figsize=(9, 1.4 + 0.62 * len(shown)), layout="constrained")
    axes = figure.subplots()
    legend = {}
    for row, section in enumerate(shown):
        engines = [engine for engine in _SERIES if section.ratios(engine)]
        for place, engine in enumerate(engines):
            ratios, (label, color) = section.ratios(engine), _SERIES[engine]
            y, mean = row + (place - (len(engines) - 1) / 2) * _BAR, statistics.geometric_mean(ratios)
            legend[label] = axes.barh(y, mean, 0.9 * _BAR, color=color)
            axes.plot([min(ratios), max(ratios)], [y, y], "|-", color=_INK, linewidth=0.8, markersize=5)
            place_text = {"xytext": (6, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(f"{mean:.1f}\N{MULTIPLICATION SIGN}", (max(ratios), y), weight="bold", **place_text)

    legend["The fastest peer in each case"] = axes.axvline(1, color=_INK, linewidth=1, linestyle="--")
    names = [f"{s.title}\n{s.device + ', ' if s.on_cpu else ''}{s.clock}" for s in shown]
    axes.set_yticks(range(len(shown)), names)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
    axes.set_xlabel("Times as fast: geometric mean of the cases, and their range")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"voxconv against the fastest other engine ({shown[0].device})", weight="bold")
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "voxconv"}):  # the same figures then give the same file
        figure.savefig(path, bbox_inches="tight", metadata={"Date": None} if path.suffix == ".svg" else None)
