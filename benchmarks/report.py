"""What the audit and the report cost on each table of the suite, in CPU time.

The report's time includes importing Matplotlib on the first table only.

python benchmarks/report.py [--data DIR] [--tables NAME ...] [--folds N]
"""

import argparse
import time
from pathlib import Path

import polars as pl

import woodlot
from woodlot.audit.checks import audit
from woodlot.errors import no_notices


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--folds", type=int, default=2)
    options = parser.parse_args()
    suite = options.data / "suite"
    print("| Table | Audit, ms | Excluded | Report, s | Report, kB |")
    print("|---|--:|---|--:|--:|")
    for entry in pl.read_csv(suite / "suite.csv").iter_rows(named=True):
        if options.tables and entry["name"] not in options.tables:
            continue
        with no_notices():
            result = woodlot.run(
                suite / entry["file"],
                entry["target"],
                task=entry["task"],
                drop=entry["drop"].split(";") if entry["drop"] else (),
                folds=options.folds,
            )
        examples, started = result.train.dataset, time.process_time()
        found = audit(examples.table, examples.target)
        audited = time.process_time()
        size = len(result.report.encode())
        excluded = ", ".join(each.column for each in found.excluded)
        print(
            f"| {entry['name']} | {1e3 * (audited - started):.0f} | {excluded} "
            f"| {time.process_time() - audited:.1f} | {size / 1e3:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
