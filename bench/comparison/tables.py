"""Results as ratios to the fastest peer, and as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .cases import DTYPES, ENGINES, TESTS
from .results import EXCUSED, Result

_ORDER = ["forward", "fresh", "backward", "network", "training", "operators"]
OURS = [name for name, entry in ENGINES.items() if entry.is_ours]


@dataclass
class Section:
    """One test in one type on one device."""

    device: str
    test: str
    dtype: str
    # By scene, channels and operator, then by engine: its fastest variant that gave the right result.
    cases: dict[tuple[str, int, str], dict[str, Result]] = field(default_factory=dict)

    @property
    def on_cpu(self) -> bool:
        return self.device.startswith("CPU")

    @property
    def title(self) -> str:
        is_mixed = self.test == "training" and self.dtype == "f16"
        return f"{TESTS[self.test].title}, {'mixed precision' if is_mixed else DTYPES[self.dtype]}"

    @property
    def clock(self) -> str:
        return "GPU time" if TESTS[self.test].by_profiler and not self.on_cpu else "wall time"

    @property
    def engines(self) -> list[str]:
        return [name for name in ENGINES if any(name in case for case in self.cases.values())]

    def ratios(self, engine: str, quantity: str = "microseconds") -> list[float]:
        return [ratio for case in self.cases.values() if (ratio := _ratio(case, engine, quantity))]


def _ratio(case: dict[str, Result], engine: str, quantity: str) -> float:
    """The fastest peer's quantity over the engine's, or 0 if either is missing."""
    peers = [result for name, result in case.items() if name not in OURS]
    ours = getattr(case[engine], quantity) if engine in case else 0
    return getattr(min(peers, key=lambda r: r.microseconds), quantity) / ours if peers and ours else 0


def list_sections(results: Iterable[Result]) -> list[Section]:
    sections: dict[tuple[str, str, str], Section] = {}
    for r in results:
        section = sections.setdefault((r.device, r.test, r.dtype), Section(r.device, r.test, r.dtype))
        case = section.cases.setdefault((r.scene, r.channels, r.operator), {})
        if r.microseconds and (r.engine not in case or r.microseconds < case[r.engine].microseconds):
            case[r.engine] = r
    return sorted(sections.values(), key=lambda s: (s.on_cpu, s.device, _ORDER.index(s.test), s.dtype))


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. The columns line up, for a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _figure(value: float) -> str:
    """Three significant digits, and every digit before the point."""
    return "" if not value else f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _case_table(section: Section, quantity: str, unit: str, scale: float) -> str:
    engines = section.engines
    compared = [name for name in OURS if name != "c-mma" and section.ratios(name, quantity)]
    header = [unit, *(ENGINES[name].title for name in engines), "Floor", "Time over floor"]
    rows = [header + [f"Ratio, {ENGINES[name].title.removeprefix('voxconv, ')}" for name in compared]]
    for (scene, channels, operator), case in section.cases.items():
        figures = [getattr(case[name], quantity) * scale if name in case else 0 for name in engines]
        floor = scale * min(filter(None, (result.floor_microseconds for result in case.values())), default=0)
        figures += [floor, figures[0] / floor if floor and operator else 0]
        figures += [_ratio(case, name, quantity) for name in compared]
        label = ", ".join(filter(None, [scene, f"C = {channels}" if channels else "", operator]))
        rows.append([label, *map(_figure, figures)])
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return _table(list(zip(*filled, strict=True)))


def _details(section: Section) -> list[str]:
    in_milliseconds = section.on_cpu or not TESTS[section.test].of_layer
    unit, scale = ("ms", 1e-3) if in_milliseconds else ("µs", 1)
    parts = [f"### {section.title}", _case_table(section, "microseconds", f"{section.clock}, {unit}", scale)]
    if any(result.mebibytes for case in section.cases.values() for result in case.values()):
        parts.append(_case_table(section, "mebibytes", "memory, MiB", 1))
    return parts


def _summary(sections: list[Section]) -> list[str]:
    rows = [["Work", "Engine", "Cases", "Geometric mean", "Least"]]
    for section in sections:
        for quantity, name in ("microseconds", section.clock), ("mebibytes", "memory"):
            for engine in OURS:
                if ratios := section.ratios(engine, quantity):
                    count = f"{len(ratios)} of {len(section.cases)}"
                    figures = map(_figure, (statistics.geometric_mean(ratios), min(ratios)))
                    rows.append([f"{section.title}: {name}", ENGINES[engine].title, count, *figures])
    return ["### The fastest peer's figure over voxconv's", _table(rows)] if rows[1:] else []


def _problems(results: list[Result]) -> list[str]:
    notes: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        if not result.microseconds or result.note.startswith(EXCUSED):
            notes.setdefault((ENGINES[result.engine].title, result.note), []).append(result)
    lines = [
        f"- {title} ({first.variant}), {first.test} in {first.dtype} on {first.scene}"
        f"{f' and {len(others)} more' if others else ''}: {note}"
        for (title, note), (first, *others) in notes.items()
    ]
    return ["### Failures", "\n".join(lines)] if lines else []


def markdown(results: list[Result]) -> str:
    parts = []
    for device in dict.fromkeys(section.device for section in list_sections(results)):
        here = [result for result in results if result.device == device]
        versions = {f"{ENGINES[r.engine].title.split(',')[0]} {r.version}": None for r in here if r.version}
        sections = list_sections(here)
        parts += [f"## {device}", ", ".join(versions)]
        parts += [part for section in sections if section.engines for part in _details(section)]
        parts += _problems(here) + _summary(sections)
    return "\n\n".join(filter(None, parts))
