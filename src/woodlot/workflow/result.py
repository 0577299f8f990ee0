"""What a run produced."""

import math
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from woodlot.display import html_summary, printable
from woodlot.evaluation.backtest import BacktestScore
from woodlot.report import summary
from woodlot.report.run import Run
from woodlot.results import aligned

_N_FEATURES_SHOWN = 10


@dataclass(repr=False)
class RunResult(Run):
    """The model, its scores, the predictions for the test table, the report and its `files`."""

    files: list[Path] = field(default_factory=list)

    @cached_property
    def report(self) -> str:
        """The HTML page, made when it is first asked for."""
        from woodlot.report.page import render_page

        return render_page(self)

    @property
    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds."""
        model, outer = self.model, self.outer
        extras = (
            "without_mining",
            "mining_gain",
            "without_suspects",
            "without_twins",
            "dependence",
        )
        content = {
            "woodlot": version("woodlot"),
            "target": model.target_.name,
            "task": model.task_,
            "metric": model.metric_,
            "positive": self.positive,
            "threshold": getattr(model, "threshold_", None),
            "rows": self.dataset.n_rows,
            "rows_left_out": self.train.n_left_out,
            "method": outer and outer.method,
            "cv": self.scores,
            "baseline": self.baseline,
            **{name: found for name in extras if (found := getattr(outer, name, None))},
            **({"backtest": _backtest(self.backtest)} if self.backtest else {}),
            "leaderboard": model.leaderboard_.to_dicts(),
            "features": model.features_,
            "excluded": [{"column": each.column, "reason": each.reason} for each in self.excluded],
            "suspects": model.audit_.suspects,
            "duplicate_rows": model.audit_.n_duplicates,
            "notices": self.shareable_notices,
            "seed": self.seed,
            "command": self.command,
        }
        return {key: _plain(value) for key, value in content.items()}

    def __repr__(self) -> str:
        scores = pl.DataFrame(summary.score_table(self), summary.SCORE_HEADER, orient="row")
        blocks = [
            [summary.headline(self), *summary.opening(self)],
            aligned(scores) if self.outer else [],
            aligned(self.model.features_.table.head(_N_FEATURES_SHOWN)),
            summary.remarks(self),
        ]
        return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)

    def _repr_html_(self) -> str:
        lines = [summary.headline(self), *summary.opening(self), *summary.remarks(self)]
        return html_summary("woodlot", lines, summary.SCORE_HEADER, summary.score_table(self))


def _backtest(backtest: BacktestScore) -> dict[str, Any]:
    shown = {name: getattr(backtest, name) for name in ("origins", "naive", "gain", "coverage")}
    return shown | {"by_steps": backtest.by_steps.to_dicts()}


def _plain(value: Any) -> Any:
    """Turn records into dicts, and NaN and infinity, which JSON lacks, into None."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
