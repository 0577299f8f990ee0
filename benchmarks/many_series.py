"""Time and peak memory of a whole run on many daily series.

python benchmarks/many_series.py --series 30000 --steps 300
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import woodlot as wl


def table(n_series, n_steps):
    rng = np.random.default_rng(0)
    series, step = np.divmod(np.arange(n_series * n_steps), n_steps)
    wander = rng.normal(0, 0.02, (n_series, n_steps)).cumsum(axis=1).ravel()
    means = np.exp(rng.normal(1.5, 1, n_series)[series] + wander + 0.3 * (step % 7 > 4))
    return pl.DataFrame(
        {
            "store": series // 1000,
            "item": "item " + pl.Series(series % 1000).cast(pl.String),
            "day": np.datetime64("2024-01-01") + step,
            "units": rng.poisson(means),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--series", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()

    def tell(stage, done=0, total=0):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{time.process_time():6.0f} CPU s {peak:5.1f} GB  {stage}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sales.parquet"
        table(args.series, args.steps).write_parquet(path)
        roles = {"time_column": "day", "series": ["store", "item"], "horizon": 28}
        result = wl.run(path, "units", **roles, out=folder, progress=tell)
        size = (path.parent / "model.woodlot").stat().st_size / 2**20
        tell(f"Done, with a model of {size:.0f} MB")
    print(result)


if __name__ == "__main__":
    main()
