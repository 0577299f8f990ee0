"""The members of a forecast's blend: naive forecasts, their mix, and boosted trees."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from woodlot.arrays import Floats
from woodlot.blend.problem import Predictor, Rows
from woodlot.data.tabulation import sample_rows
from woodlot.forecast.training import Training
from woodlot.runtime.forecasts import Mix, Positions, Relative, way_to_horizon
from woodlot.runtime.layers import Trees, linked
from woodlot.tables.numbering import Codes
from woodlot.trees.boosting.booster import Booster, Settings
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.losses import Loss

_MIX_ROWS = 15_000
_MAX_SPREADS = 8.0
_MIN_SEASONED = 0.05
_ROUNDS_A_CHECK = 25
# A fallback's weight is lost in rounding while the forecast before it is present.
_NEGLIGIBLE = -40.0


Learner = Callable[[Training], Predictor]


def naive(column: int) -> Learner:
    """One feature as it is; where it is missing the last value, or else the level."""

    def learn(training: Training) -> Predictor:
        layout = training.layout
        columns = list(dict.fromkeys([column, layout.last, layout.level]))
        logits = _NEGLIGIBLE * np.arange(len(columns), dtype=np.float64)
        return (_mix(training, np.array(columns), logits, logits),)

    return learn


def mixed_naive(training: Training, columns: Positions) -> Mix:
    """The weighted mean of the forecasts `columns` that errs least, by steps ahead."""
    layout, used = training.layout, training.used
    rows = training.problem.rows.take(used[sample_rows(len(used), _MIX_ROWS)])
    values = rows.matrix[:, columns]
    is_present = ~np.isnan(values)
    errors = np.where(is_present, values - rows.y[:, None], 0.0)
    errors /= np.abs(errors).mean() or 1.0
    errors, shares = errors.astype(np.float32), rows.weights / rows.weights.sum()
    way = way_to_horizon(rows.matrix[:, layout.ahead], layout.horizon)
    ends = np.column_stack([1 - way, way]).astype(np.float32)
    # Pseudo-Huber loss. Under absolute error, sparse counts would be forecast as zero.
    knee = 0.01 if training.problem.absolute_error else 2.0
    pull = 1e-4 + 0.1 / len(rows.y)

    def loss_and_slope(logits: Floats) -> tuple[float, Floats]:
        weights = np.exp(ends @ logits.reshape(2, -1).astype(np.float32)) * is_present
        weights /= weights.sum(axis=1, keepdims=True) + 1e-30
        mixed = (weights * errors).sum(axis=1)
        softened = np.sqrt(knee + mixed**2)
        slopes = (ends.T * (shares * mixed / softened)) @ (weights * (errors - mixed[:, None]))
        return shares @ softened + pull * logits @ logits, slopes.ravel() + 2 * pull * logits

    start = np.zeros(2 * len(columns))
    bounds, limits = [(-15, 15)] * len(start), {"maxiter": 40}
    found = minimize(loss_and_slope, start, jac=True, bounds=bounds, options=limits).x
    return _mix(training, columns, *found.reshape(2, -1))


def correcting_trees(training: Training, start: Mix) -> Predictor:
    """Trees that correct `start` from the history as of each row's origin."""
    layout = training.layout
    # In the first year, `start` lacks the season. Trees that added it would later add it twice.
    is_seasoned = training.problem.rows.matrix[training.used, layout.period] >= layout.second_year
    if is_seasoned.mean() >= _MIN_SEASONED:
        training = replace(training, used=training.used[is_seasoned])
    # `start` has the steps ahead already. With the date, they would name the origin.
    settings = Settings(0.08, l2=3.0, column_share=0.4)
    return _history_trees(training, start, settings, sees_ahead=bool(len(layout.past_only)))


def level_trees(training: Training) -> Predictor:
    """Trees that start from recent means, and so carry no noise from a single earlier season."""
    start = mixed_naive(training, training.layout.recent)
    settings = Settings(0.15, l2=3.0, column_share=0.4, random_cuts=True)
    return _history_trees(training, start, settings, sees_ahead=True)


def _history_trees(
    training: Training, start: Mix, settings: Settings, *, sees_ahead: bool
) -> Predictor:
    layout, rows = training.layout, training.rows
    # With the period or a series' keys, they would learn its path by heart.
    plain = [*np.setdiff1d(layout.known, [layout.period, *layout.keys]), *layout.past_only]
    plain += [layout.ahead] * sees_ahead
    scales = np.array([layout.spreads[-1], layout.level])
    layer = _relative(rows, start, scales, [1.0, 0.1], np.array(plain, np.int64), layout.forecasts)
    starts, scale, inputs = layer.prepared(rows.matrix)
    loss = Loss.quantile() if training.problem.absolute_error else Loss()
    # A series that wakes from zero leaps by any number of its spreads, and teaches nothing by it.
    aims = ((rows.y - starts[:, 0]) / scale[:, 0]).clip(-_MAX_SPREADS, _MAX_SPREADS)
    # Series share their shocks, so many rows of few periods are still a small sample.
    # Only these trees see the past of other columns, which gives them more to learn.
    least = 75 if len(layout.past_only) else 25
    n_rounds = int(np.clip(len(np.unique(rows.matrix[:, layout.period])) / 8, least, 200))
    return (_boosted(training, layer, inputs, aims, scale[:, 0], loss, settings, n_rounds),)


def calendar_trees(training: Training, *, random_cuts: bool = False) -> Predictor:
    """Trees on what is known in advance, the time included, in units of each series' level.

    They learn against the level at the end of training. So they carry the latest departure from it
    forward, where the history's trees would expect it to fade, and newer actuals still move them.
    """
    # They do not see a row's origin, so they learn from each row once.
    is_first = training.used < training.layout.n_distinct
    training = replace(training, used=training.used[is_first], levels=training.levels[is_first])
    layout, rows = training.layout, training.rows
    scales = np.array([layout.level, layout.spreads[-1]])
    start, shares, loss = None, [1.0, 0.0], Loss.tweedie()
    if not layout.is_positive:
        start = _mix(training, scales[:1], np.zeros(1), np.zeros(1))
        shares, loss = [0.0, 1.0], Loss()
    matrix = rows.matrix.copy()
    matrix[:, scales] = training.levels
    layer = _relative(
        replace(rows, matrix=matrix), start, scales, shares, layout.known, np.zeros(0, np.int64)
    )
    starts, scale, inputs = layer.prepared(matrix)
    aims = (rows.y - starts[:, 0]) / scale[:, 0]
    aims = aims.clip(0) if layout.is_positive else aims
    settings = Settings(0.12, l2=3.0, column_share=0.85, random_cuts=random_cuts)
    return (_boosted(training, layer, inputs, aims, scale[:, 0] ** 0.5, loss, settings, 300),)


def _mix(training: Training, columns: Codes, near: Floats, far: Floats) -> Mix:
    layout = training.layout
    return Mix(columns, near.copy(), far.copy(), layout.ahead, layout.horizon, training.mean)


def _relative(
    rows: Rows,
    start: Mix | None,
    scales: Positions,
    shares: list[float],
    plain: Positions,
    amounts: Positions,
) -> Relative:
    """A least scale keeps a series that has been still from looking a million times as lively."""
    typical = float(np.mean(np.abs(np.nan_to_num(rows.matrix[:, scales])) @ shares))
    least = 0.02 * (typical or float(np.abs(rows.y).mean()) or 1.0)
    return Relative(start, scales, np.array(shares), least, plain, amounts)


def _boosted(
    training: Training,
    layer: Relative,
    inputs: Floats,
    aims: Floats,
    emphasis: Floats,
    loss: Loss,
    settings: Settings,
    n_rounds: int,
) -> Relative:
    """Boost for a fixed number of rounds: a few backtests are too noisy to stop on.

    `emphasis` grows with a row's scale, but more slowly than squared error would have it: small
    series would rule a relative error, and a few large ones a squared one.
    """
    problem, n_rows = training.problem, len(aims)
    n_levels = np.zeros(inputs.shape[1], np.int64)
    n_levels[: len(layer.plain)] = problem.n_levels[layer.plain]
    settings = replace(
        settings,
        learning_rate=settings.learning_rate / training.patience,
        max_leaves=int(np.clip(n_rows**0.5 / 7, 5, 63)),
        min_leaf=int(np.clip(n_rows // 200, 3, 20)),
        row_share=float(np.clip(80 / n_rows**0.5, 0.2, 0.7)),
        group_penalty=1.2,
    )
    weights = problem.rows.weights[training.used] * emphasis
    bins = CodedMatrix.of(inputs, n_levels, problem.n_jobs)
    booster = Booster(bins, aims, weights / weights.mean(), loss, settings, problem.seed)
    while booster.n_rounds < n_rounds * training.patience and (
        training.budget.left or not booster.n_rounds
    ):
        booster.advance(_ROUNDS_A_CHECK, problem.n_jobs)
    trees = Trees((booster.ensemble(booster.n_rounds),))
    return replace(layer, layers=linked("log" if loss == Loss.tweedie() else "identity", trees))
