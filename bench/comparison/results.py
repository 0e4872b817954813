"""The rows of a comparison's TSV file."""

import csv
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TextIO

EXCUSED = "wrong, but counted"  # starts the note of a result that has a time all the same


@dataclass(frozen=True)
class Outcome:
    """A number is 0 where it does not apply. A wrong result or a failure has no time, and a note."""

    microseconds: float = 0
    timer: str = ""
    mebibytes: float = 0  # beyond weights and input
    error: float = 0
    floor_microseconds: float = 0
    note: str = ""


@dataclass(frozen=True)
class Result(Outcome):
    device: str = ""
    engine: str = ""
    version: str = ""
    variant: str = ""
    test: str = ""
    dtype: str = ""
    scene: str = ""
    channels: int = 0
    operator: str = ""


_MEASURED = [field.name for field in fields(Outcome)]
_COLUMNS = [field.name for field in fields(Result) if field.name not in _MEASURED] + _MEASURED


class ResultWriter:
    """Each row reaches the file at once, so that an interrupted run keeps what it has measured."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._writer = csv.DictWriter(file, _COLUMNS, delimiter="\t", lineterminator="\n")
        self._writer.writeheader()

    def write(self, result: Result) -> None:
        cells = {name: value for name, value in asdict(result).items() if value}
        self._writer.writerow({n: f"{v:.6g}" if isinstance(v, float) else v for n, v in cells.items()})
        self._file.flush()


def read_tsv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_results(paths: Iterable[Path]) -> list[Result]:
    """Where several files time an engine on one case, the last file counts."""
    merged: dict[tuple[object, ...], list[Result]] = {}
    types = {field.name: field.type for field in fields(Result) if callable(field.type)}
    for path in paths:
        latest: dict[tuple[object, ...], list[Result]] = {}
        for row in read_tsv(path):
            if list(row) != _COLUMNS:
                raise ValueError(f"{path} was not written by compare.py")
            r = Result(**{name: types[name](text) for name, text in row.items() if text})
            latest.setdefault(
                (r.device, r.engine, r.test, r.dtype, r.scene, r.channels, r.operator), []
            ).append(r)
        merged.update(latest)
    return [result for variants in merged.values() for result in variants]
