#!/usr/bin/env python3
"""Prints the TSV files of compare.py as Markdown tables. Where files overlap, the last one counts."""

import argparse
import sys
from pathlib import Path

from comparison.results import ResultWriter, read_results
from comparison.tables import list_sections, markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="also draw an .svg or .png file; needs matplotlib")
    parser.add_argument("--tsv", type=Path, help="also write the merged rows")
    arguments = parser.parse_args()
    results = read_results(arguments.files)
    print(markdown(results))
    if arguments.tsv:
        with arguments.tsv.open("w", newline="") as file:
            writer = ResultWriter(file)
            for result in results:
                writer.write(result)
    if arguments.chart:
        from comparison import chart

        chart.draw(list_sections(results), arguments.chart)


if __name__ == "__main__":
    try:
        main()
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"summarize.py: {error}")
