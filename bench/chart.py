"""Draws the rows that `run.py --csv` wrote for the breadth group, and prints their summary."""

import argparse
import csv
import random
import re
import statistics
from collections import defaultdict
from pathlib import Path

import cases
from cases import Case
from matplotlib.figure import Figure

# The first pattern that matches an operation's name gives its family.
FAMILIES = {
    "Segments": "segment",
    "Scatters": "_add",
    "cumsum": "cumsum",
    "Sorts and top-k": "sort|top_",
    "Row functions": "softmax|logsumexp|_norm",
    "Casts": "cast",
    "Elementwise": "clamp|maximum|fmin|negative_zero",
    "Extremes": "min|max",
    "Sums and moments": "",
}
DEVICES = ["GPU", "One core", "All cores"]
LOSS, LEVEL = "#c0392b", "#2471a3"

Ratios = dict[tuple[str, str], list[tuple[float, Case]]]


def _device(case: Case) -> str:
    return DEVICES[0 if case.device == "cuda" else 1 if case.threads == "one" else 2]


def read(path: Path) -> Ratios:
    known = {str(case): case for case in cases.load() if case.group == "breadth"}
    ratios: Ratios = defaultdict(list)
    with path.open(newline="") as file:
        latest = {name: float(peer) / float(ours) for name, _, peer, ours in csv.reader(file)}
    for name, ratio in latest.items():
        if case := known.get(name):
            family = next(own for own, words in FAMILIES.items() if re.search(words, case.op))
            ratios[_device(case), family].append((ratio, case))
    return ratios


def draw(ratios: Ratios, path: Path) -> None:
    devices = [device for device in DEVICES if any(own == device for own, _ in ratios)]
    figure = Figure(figsize=(5 + 2 * len(devices), 4.2), layout="constrained")
    panels = figure.subplots(ncols=len(devices), sharey=True, squeeze=False)[0]
    jitter = random.Random(0)
    for device, axes in zip(devices, panels, strict=True):
        for row, family in enumerate(FAMILIES):
            if own := ratios.get((device, family)):
                values = [ratio for ratio, _ in own]
                colours = [LOSS if ratio < case.target else LEVEL for ratio, case in own]
                heights = [row + jitter.uniform(-0.3, 0.3) for _ in own]
                axes.scatter(values, heights, s=7, c=colours, alpha=0.6, linewidths=0)
                axes.vlines(statistics.median(values), row - 0.42, row + 0.42, "black")
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set(title=device, xscale="log", xlabel="The peer's time over ours")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_yticks(range(len(FAMILIES)), FAMILIES)
    figure.savefig(path, dpi=100)


def summary(own: list[tuple[float, Case]]) -> str:
    values, below = [ratio for ratio, _ in own], sum(ratio < case.target for ratio, case in own)
    return f"{statistics.median(values):.2f} | {min(values):.2f} | {below} of {len(own)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    ratios = read(arguments.results)
    draw(ratios, arguments.image)
    print("| Device | Median | Lowest | Below the floor |\n|---|---:|---:|---:|")
    for device in DEVICES:
        if own := [row for family in FAMILIES for row in ratios.get((device, family), [])]:
            print(f"| {device} | {summary(own)} |")


if __name__ == "__main__":
    main()
