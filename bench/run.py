"""Checks and times the cases of cases.toml beside their peers. `cargo xtask bench` runs this."""

import argparse
import csv
import os
import re
from pathlib import Path

import cases
import samebits as sb
import torch
from measure import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", help="a regular expression on a row's name"
    )
    parser.add_argument("--group", default="targets", help='a group of cases.toml, or "all"')
    parser.add_argument("--seconds", type=float, default=0.3, help="time to spend on each row")
    parser.add_argument("--csv", type=Path, help="a file to add the rows to, for chart.py")
    arguments = parser.parse_args()

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    print(f"{os.cpu_count()} cores with {sb.get_simd()}; GPU: {gpu}; PyTorch {torch.__version__}\n")
    print(f"| {'Case':<56} | {'Peer':<14} | Peer, us | Ours, us |  Ratio | Target |      |")
    print(f"|{'-' * 58}|{'-' * 16}|---------:|---------:|-------:|-------:|------|")
    skipped, failures = 0, []
    for case in cases.load():
        if arguments.group not in ("all", case.group) or not re.search(arguments.filter, str(case)):
            continue
        if case.device == "cuda" and gpu is None:
            skipped += 1
            continue
        try:
            times = measure(case, arguments.seconds)
        except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
            failures.append(f"{case}: {error}")
            continue
        ratio, both = times.peer / times.ours, (times.peer, times.ours)
        verdict = "" if case.target is None else "met" if ratio >= case.target else "MISS"
        cells = " | ".join(f"{time * 1e6:8.{2 if time < 1e-4 else 0}f}" for time in both)
        ratios = f"{ratio:6.2f} | {case.target or '':>6} | {verdict:<4}"
        print(f"| {case!s:<56} | {times.peer_name:<14} | {cells} | {ratios} |", flush=True)
        if arguments.csv:
            with arguments.csv.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(
                    [case, times.peer_name, *(f"{t * 1e6:.4g}" for t in both)]
                )
    if skipped:
        print(f"\n{skipped} cases were skipped for want of a GPU.")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
