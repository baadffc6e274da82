"""Verdicts and times on a folder of VNN-COMP instances, against the competition's table.

Each instance is one cold `flowcert certify`, so start-up and loading are in its time.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("flowcert"))
SETTLED = ("holds", "violated")
# For the table of 2024, whose instances have no time limits of their own.
SECONDS_2024 = 30


@dataclass(frozen=True)
class Run:
    benchmark: str
    expected: str
    verdict: str
    seconds: float
    limit: float

    @property
    def contradicts(self) -> bool:
        return {self.expected, self.verdict} == set(SETTLED)


def limit_of(row: dict[str, str], cap: float) -> float:
    return min(float(row.get("timeout", cap if cap < math.inf else SECONDS_2024)), cap)


def run_list(folder: Path, rows: list[dict[str, str]], options: argparse.Namespace) -> list[Run]:
    limits = [limit_of(row, options.cap) for row in rows]
    files = [(str(folder.resolve() / r["onnx"]), str(folder.resolve() / r["vnnlib"])) for r in rows]
    with tempfile.TemporaryDirectory() as scratch:
        listing, results = Path(scratch, "list.csv"), Path(scratch, "results.jsonl")
        with listing.open("w", newline="") as file:
            csv.writer(file).writerows((*pair, x) for pair, x in zip(files, limits, strict=True))
        command = [options.program, "certify", options.certifier, "--instances", listing]
        start = time.perf_counter()
        subprocess.run([*command, "--results", results], capture_output=True, check=True)
        print(f"The whole run took {time.perf_counter() - start:.1f} s")
        entries = map(json.loads, results.read_text().splitlines()[1:])
        found = {(each["model"], each["property"]): each for each in entries}
    return [
        Run(benchmark_of(row), row["verdict"], found[pair]["verdict"], found[pair]["seconds"], x)
        for row, pair, x in zip(rows, files, limits, strict=True)
    ]


def run_instance(folder: Path, row: dict[str, str], certifier: str, cap: float) -> Run:
    limit, command = limit_of(row, cap), [PROGRAM, "certify", certifier]
    command += [row["onnx"], row["vnnlib"], "--timeout", str(limit), "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    verdict = json.loads(done.stdout or "{}").get("verdict", "error")
    print(
        f"{verdict:<9}{seconds:7.2f} s  {Path(row['onnx']).stem} {Path(row['vnnlib']).stem}",
        done.stderr.strip(),
        file=sys.stderr,
    )
    return Run(benchmark_of(row), row["verdict"], verdict, seconds, limit)


def benchmark_of(row: dict[str, str]) -> str:
    return row["onnx"].split("/")[0]


def print_table(runs: list[Run]) -> None:
    """Each verdict's count stands beside that of the instances known to have it."""
    row = "{:<16}{:>10}{:>9}{:>12}{:>12}{:>9}{:>9}".format
    print(row("benchmark", "instances", "settled", *SETTLED, "seconds", "slowest"))
    groups = {run.benchmark: [x for x in runs if x.benchmark == run.benchmark] for run in runs}
    for name, group in (groups | {"all": runs}).items():
        times = [run.seconds for run in group]
        found, known = Counter(x.verdict for x in group), Counter(x.expected for x in group)
        counts = [f"{found[verdict]} of {known[verdict]}" for verdict in SETTLED]
        settled = sum(found[verdict] for verdict in SETTLED)
        print(row(name, len(group), settled, *counts, f"{sum(times):.1f}", f"{max(times):.1f}"))


def parse_slice(text: str) -> slice:
    return slice(*(int(part) if part else None for part in text.split(":")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help="such as acasxu or mnistfc (default: all)")
    parser.add_argument("--certifier", default="tuned", help="a bundled name or a full path")
    parser.add_argument("--slice", type=parse_slice, default=slice(None), help="such as ::10")
    parser.add_argument("--cap", type=float, default=float("inf"), help="most seconds an instance")
    parser.add_argument(
        "--folder",
        type=Path,
        default=os.environ.get("FLOWCERT_BENCHMARKS"),
        help="with verdicts.csv (default: FLOWCERT_BENCHMARKS)",
    )
    parser.add_argument("--table", default="verdicts.csv", help="such as search-set.csv")
    parser.add_argument("--known", action="store_true", help="leave out the open instances")
    parser.add_argument("--as-list", action="store_true", help="as one `--instances` run")
    parser.add_argument("--program", default=PROGRAM, help="with --as-list, another `flowcert`")
    options = parser.parse_args()
    if (folder := options.folder) is None:
        parser.error("name the instances with --folder or FLOWCERT_BENCHMARKS")
    with (folder / options.table).open(newline="") as file:
        rows = list(csv.DictReader(file))
    names = dict.fromkeys(map(benchmark_of, rows))
    if unknown := set(options.benchmarks) - set(names):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(names)}")
    chosen = [row for row in rows if benchmark_of(row) in (options.benchmarks or names)]
    chosen = [row for row in chosen if row["verdict"] in SETTLED or not options.known]
    if options.as_list:
        runs = run_list(folder, chosen[options.slice], options)
    else:
        runs = [
            run_instance(folder, r, options.certifier, options.cap) for r in chosen[options.slice]
        ]
    print_table(runs)
    print(f"Longest overrun of a time limit: {max(0, *(x.seconds - x.limit for x in runs)):.1f} s")
    wrong, errors = sum(x.contradicts for x in runs), sum(x.verdict == "error" for x in runs)
    if wrong or errors:
        sys.exit(f"{wrong} of the verdicts contradict the table, and {errors} are errors")


if __name__ == "__main__":
    main()
