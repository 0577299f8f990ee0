"""The miner of a forecast: what it may keep of the ordinary search, and then the history."""

from dataclasses import replace

from woodlot.auto.miner import FeatureMiner
from woodlot.auto.subjects import audit_with_keys
from woodlot.data.dataset import Dataset
from woodlot.data.tabulation import sample_rows
from woodlot.errors import notify
from woodlot.features.base import Step, as_names
from woodlot.forecast.panel import Panel
from woodlot.results import Listing
from woodlot.runtime.events import History, table_needs
from woodlot.runtime.operations import needed_for, needs
from woodlot.runtime.past import Past
from woodlot.tables import Schema

_MINED_ROWS = 30_000


class SeriesHistory(Step):
    """The last fitted step of a forecast's recipe. It follows from the options, not from a file."""


def fit_miner(miner: FeatureMiner, panel: Panel) -> None:
    """Audit and mine the columns known in advance, and keep what a forecast may use of that."""
    plan, dataset, time = panel.plan, panel.dataset, panel.clock.column
    sample = dataset.take(sample_rows(len(dataset), _MINED_ROWS))
    unused = [*plan.past_only, *panel.date_parts]
    sample = sample.without(unused)
    kept = [name for name in as_names(miner.keep) if name not in unused]
    miner.keep = [*kept, *plan.series, time]
    has_more = sample.table.width > 1 + len(plan.series) or dataset.related
    miner.mine = miner.mine and bool(has_more)
    keep = miner.kept_names(sample.table, sample.related)
    found = audit_with_keys(sample, keep, like_these=True)[0]
    # What names a series or a time may well tell the target, but is known in advance.
    known = {*panel.fixed, time}
    excluded = [one for one in found.excluded if not (one.is_leak and one.column in known)]
    miner.fit_dataset(sample, replace(found, excluded=excluded))
    suspects = [name for name in miner.audit_.suspects if name not in known]
    miner.audit_ = replace(miner.audit_, suspects=suspects)
    _keep_only(miner, [name for name in miner.sources_ if _is_usable(miner, name, time)])
    miner.set_aside_ |= dict.fromkeys(panel.date_parts, f"It repeats a part of {time!r}.")
    miner.set_aside_ |= dict.fromkeys(plan.past_only, "Only its past values are used.")


def add_history(miner: FeatureMiner, past: Past, dataset: Dataset) -> None:
    """Make a fitted miner give the features of `past` too."""
    step = SeriesHistory()
    step.operations_, step.columns_in_ = [past], past.reads()
    miner.recipe_.steps_.append(step)
    miner.sources_ |= {name: (source,) for name, source in past.outputs.items()}
    needed = needs(miner.recipe_.operations_, miner.sources_)
    columns = {one.name: one for one in (*miner.schema_, *dataset.schema)}
    miner.schema_ = Schema(tuple(one for name, one in columns.items() if name in needed))
    read = table_needs(miner.recipe_.operations_)
    miner.related_ = {name: miner.related_[name].select(names) for name, names in read.items()}


def _is_usable(miner: FeatureMiner, name: str, time: str) -> bool:
    """Other rows' targets, and events up to a row's own time, are not known at its origin."""
    recipe = miner.recipe_
    operations = needed_for(recipe.operations_, [name])
    has_events = any(isinstance(one, History) and one.time is not None for one in operations)
    is_own = name in recipe.derived_ and name not in recipe.mined
    if has_events or name in recipe.cross_fitted_:
        if is_own:
            notify(f"A forecast cannot use {name!r}, which is not known at the forecast's origin.")
        return False
    # The forecast has a calendar of its own.
    return is_own or miner.sources_[name] != (time,)


def _keep_only(miner: FeatureMiner, names: list[str]) -> None:
    recipe, read = miner.recipe_, set(names)
    kept: list[int] = []
    for position, step in reversed(list(enumerate(recipe.steps_))):
        if not read.isdisjoint(step.outputs()):
            kept.insert(0, position)
            read.update(step.inputs())
    recipe.steps = [recipe.steps[position] for position in kept]
    recipe.steps_ = [recipe.steps_[position] for position in kept]
    left = {getattr(step, "name", None) for step in recipe.steps}
    recipe.mined = [name for name in recipe.mined if name in left]
    recipe.drop = [name for name in recipe.drop if name in read or name not in recipe.derived_]
    recipe.dependable_ = {name: text for name, text in recipe.dependable_.items() if name in read}
    recipe.cross_fitted_, miner.training_rows_ = [], None
    miner.sources_ = {name: miner.sources_[name] for name in names}
    miner.features_ = Listing(one for one in miner.features_ if one.name in names)
