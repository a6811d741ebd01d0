"""Runs the cells that have no result yet, and prints the table. Exits 1 if a selected cell's verdict is wrong."""

import argparse
import fnmatch
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cells import Cell, all_cells
from .stage import Stage, open_stage
from .table import LEDGER, disagreements, is_right, read_results, table

parser = argparse.ArgumentParser(prog="bench/verdicts", description=__doc__)
parser.add_argument("cells", nargs="*", default=["*"], help="globs over PROFILE[+FLAW]/FRAMEWORK/sound|flawed/TURN")
parser.add_argument("--brownout", type=Path, required=True, help="the binary, with examples/ beside it")
parser.add_argument("--out", type=Path, required=True, help="the folder for results, logs and journals")
parser.add_argument("--turns", type=int, default=2, help="how often each sound subject runs")
parser.add_argument("--jobs", type=int, default=16, help="how many run at once")
parser.add_argument("--clock", choices=["auto", "real", "fast"], default="auto", help="fast gives each run a cluster")
parser.add_argument("--beside", type=Path, metavar="FOLDER", help="compare with the results in another --out")
parser.add_argument("--again", action="store_true", help="run cells that have a result, too")
parser.add_argument("--table", action="store_true", help="run nothing")
options = parser.parse_args()

options.out.mkdir(parents=True, exist_ok=True)
ledger = options.out / LEDGER
ledger.touch()
results = read_results(options.out)
chosen = [cell for cell in all_cells(options.turns) if any(fnmatch.fnmatch(cell.name, glob) for glob in options.cells)]
if not chosen:
    parser.error("no cell has such a name")
starting = threading.Lock()


def run(stage: Stage, cell: Cell) -> None:
    # A subject's start is nearly all the CPU time that a run takes.
    with starting:
        time.sleep(1)
    result = results[cell.name] = stage.run(cell, options.clock)
    with ledger.open("a") as file:
        file.write(json.dumps(result) + "\n")
    print("right" if is_right(result) else "WRONG", cell.name, result["summary"], file=sys.stderr)


due = [cell for cell in chosen if options.again or cell.name not in results]
if due and not options.table:
    with open_stage(options.brownout.resolve(), options.out.resolve()) as stage:
        pool = ThreadPoolExecutor(options.jobs)
        try:
            list(pool.map(run, [stage] * len(due), due))
        finally:
            pool.shutdown(cancel_futures=True)
print(table(results))
if options.beside:
    print(disagreements(results, read_results(options.beside)))
sys.exit(not all(is_right(results[cell.name]) for cell in chosen if cell.name in results))
