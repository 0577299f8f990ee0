"""From a dataset of series to a forecast: the miner's features, the history's, and a blend."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.auto.forecast_miner import add_history, fit_miner
from woodlot.auto.learning import Learned
from woodlot.auto.miner import FeatureMiner
from woodlot.blend.lineup import BlendSettings
from woodlot.blend.problem import Predictor, Problem, Rows
from woodlot.budget import Budget
from woodlot.data.dataset import Dataset
from woodlot.errors import WoodlotError, no_notices
from woodlot.evaluation.metrics import Metric
from woodlot.forecast.blending import backtest_calendar, fit_blend
from woodlot.forecast.examples import Examples
from woodlot.forecast.features import past_of, propose
from woodlot.forecast.intervals import fit_intervals
from woodlot.forecast.lookback import Lookback
from woodlot.forecast.panel import Panel
from woodlot.forecast.training import Training, layout_of, levels_at_origins
from woodlot.models.matrix import MatrixEncoder
from woodlot.parallel import one_blas_thread
from woodlot.runtime.forecasts import ForecastIntervals
from woodlot.runtime.layers import Clip
from woodlot.runtime.past import STEPS_AHEAD
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Slot, typed

# Windows of other columns make a row's forecast depend on the rows before it, so they must pay.
_TRAILING_GAIN = 0.04
_PATIENCE = {"normal": 1, "high": 3}


@dataclass(frozen=True)
class LearnedForecast(Learned):
    """Here `dataset` has a row for each example, so a row of the table may occur several times."""

    intervals: ForecastIntervals
    n_distinct: int
    naive: dict[str, Predictor]

    def distinct(self) -> tuple[Dataset, pl.DataFrame]:
        return self.dataset.take(np.arange(self.n_distinct)), self.features.head(self.n_distinct)

    def finished(self, program: Program) -> Program:
        """Add the intervals. A count that is never below zero is not forecast to be."""
        floor = Clip(low=self.intervals.conformal.floor)
        return replace(program, layers=(*program.layers, floor), intervals=self.intervals)


def learn_forecast(
    dataset: Dataset, miner: FeatureMiner, settings: BlendSettings, metric: Metric, budget: Budget
) -> LearnedForecast:
    """Fit `miner`, add the history's features to it, and fit a blend behind it."""
    if settings != BlendSettings(effort=settings.effort):
        raise WoodlotError(
            "A forecast has a blend of its own, and cannot be exported. "
            "Leave out model, extra_members and portable."
        )
    panel = Panel.of(dataset)
    panel.check()
    patience = _PATIENCE[settings.effort]
    examples = Examples.of(panel, miner.random_state, patience)
    table = examples.table(panel)
    with one_blas_thread():
        fit_miner(miner, panel)
        varying = [name for name in miner.sources_ if name in table.columns]
        varying = [name for name in varying if name not in panel.fixed]
        made, trailing = propose(panel, [*table.columns, *miner.sources_], varying)
        with no_notices():
            features = _features(miner, panel, made, table)
        rows = dataset.take(examples.rows)
        levels = levels_at_origins(panel, made, examples)

        def encoded(features: pl.DataFrame) -> tuple[MatrixEncoder, list[Training]]:
            encoder = MatrixEncoder().fit(features)
            problem = Problem(
                Rows(encoder.transform(features), rows.target.values, rows.unit_weights),
                encoder.n_levels_,
                0,
                examples.folds,
                independent=False,
                forward=True,
                absolute_error=metric.name in ("mae", "rmsle"),
                seed=miner.random_state,
                n_jobs=miner.n_jobs,
                budget=budget,
            )
            layout = layout_of(features.columns, made, panel, examples.n_distinct)
            sets = zip(examples.trained, levels, strict=True)
            return encoder, [Training(problem, layout, *one, patience) for one in sets]

        encoder, trainings = encoded(features)
        calendar, loss = backtest_calendar(trainings), trainings[0].problem.loss
        if trailing:
            fewer = pl.DataFrame([one for one in features if one.name not in trailing])
            plain = encoded(fewer)
            without = backtest_calendar(plain[1])
            if loss(calendar.held_out) > (1 - _TRAILING_GAIN) * loss(without.held_out):
                features, (encoder, trainings), calendar = fewer, plain, without
        problem = trainings[0].problem
        naive = {label: features.columns.index(name) for label, name in made.naive.items()}
        blend, results, held_out = fit_blend(trainings, naive, calendar)
        intervals = _intervals(problem, features, made, held_out[:, 0])
    names = [name for name in features.columns if name in made.sources]
    add_history(miner, past_of(panel, made, names, tail=True), dataset)
    fitted = encoder, problem, blend, results, held_out
    baselines = {name: results[name].layers for name in naive}
    return LearnedForecast(rows, features, *fitted, intervals, examples.n_distinct, baselines)


def _features(
    miner: FeatureMiner, panel: Panel, made: Lookback, table: pl.DataFrame
) -> pl.DataFrame:
    """Keys are levels even if they are numbers. A feature that is never known is left out."""
    columns = miner.features_of(table, panel.dataset.tables).to_dict()
    columns |= {name: Slot(name, "level").column(table.to_dict()) for name in panel.plan.series}
    found = past_of(panel, made, list(made.sources)).made(table.to_dict())
    essential = {*made.naive.values(), *made.spreads, made.level}
    columns |= {
        name: typed(found[name])
        for name in made.sources
        if found[name].count() or name in essential
    }
    return pl.DataFrame(columns)


def _intervals(
    problem: Problem, features: pl.DataFrame, made: Lookback, predicted: Floats
) -> ForecastIntervals:
    tested, y = features[problem.tested], problem.rows.y
    scales = {name: tested[name].to_numpy() for name in made.spreads}
    floor = 0.0 if y.min() >= 0 else -np.inf
    return fit_intervals(
        predicted, y[problem.tested], tested[STEPS_AHEAD].to_numpy(), scales, floor
    )
