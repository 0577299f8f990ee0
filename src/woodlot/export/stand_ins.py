"""Operations that give a portable model a step's training values in another way."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import Lookup, by_level
from woodlot.runtime.operations import Compute, Operation, lineage, names_in, run
from woodlot.runtime.slots import Slot, is_date, scratch, typed

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_N_VOTERS = 100
_MIN_AGREEMENT = 0.98


def tabulated(operations: Sequence[Operation], column: pl.Series) -> list[Operation]:
    """Return a look-up of what the operations make of each value of their only column.

    A new value gets what a missing one does. But where they take a number from a fixed place in a
    text, that place is read, and the look-up has only the exceptions.
    """
    values, key = column.drop_nulls().unique(maintain_order=True), Slot(column.name, "level")
    given = {column.name: values.extend_constant(None, 1)}
    made = run(operations, given)
    table = pl.DataFrame({name: typed(made[name]) for name in lineage(operations)})
    keys, first = pl.DataFrame({"0": key.column(given)}), table.to_series()
    is_number = table.width == 1 and first.dtype == pl.Float64 and first[-1] is None
    rule = _place_of_number(key, keys["0"], first) if is_number else None
    if rule is not None:
        agrees = (rule.column(given) == first.alias("")).to_numpy().astype(float)
        if np.nanmean(agrees) >= _MIN_AGREEMENT:
            rows = np.flatnonzero((agrees != 1) & first.is_not_null().to_numpy())
            known = Slot(scratch("exception"))
            listed = first[rows].extend_constant(None, 1).alias(known.name).to_frame()
            formula = call("coalesce", known, rule)
            return [Lookup((key,), keys[rows], listed), Compute({first.name: formula})]
    return [Lookup((key,), keys.head(-1), table)]


def _place_of_number(text: Slot, texts: pl.Series, numbers: pl.Series) -> Formula | None:
    """Let texts vote on the part that their number begins, and on the character that ends it."""
    votes: Counter[tuple[str, int, str]] = Counter()
    known = pl.DataFrame({"text": texts, "number": numbers}).drop_nulls()
    for own, number in known.gather_every(len(known) // _N_VOTERS + 1).rows():
        for separator in sorted({" ", *re.findall(r"[^\w.]|_", own)}):
            for at, part in enumerate(parts := own.split(separator)):
                found = re.match(f"({_NUMBER})([^.,0-9]|$)", part)
                if found and float(found[1]) == number:
                    votes.update((separator, index, found[2]) for index in (at, at - len(parts)))
    if not votes:
        return None
    separator, index, end = max(votes, key=votes.__getitem__)
    part = call("item", call("split", text, separator), index)
    part = call("item", call("split", part, end), 0) if end else part
    parsed = call("sql", "TRY_CAST(part AS DOUBLE)", part)
    return call("if", call("contains", part, f"^{_NUMBER}$"), parsed, None)


def by_checksum(lookup: Lookup, table: pl.DataFrame) -> list[Operation]:
    """Return a look-up of many columns as one of a single number, a random sum of them."""
    rng, coding, terms, given = np.random.default_rng(0), [], [], {}
    for name, keys in zip(names_in(*lookup.by), lookup.keys, strict=True):
        given[name] = keys.cast(pl.Datetime("us")) if is_date(table[name]) else keys
        value = Slot(name, "days")
        if keys.dtype == pl.String:
            levels, value = keys.drop_nulls().unique().sort(), Slot(scratch(f"code of {name}"))
            coding.append(
                by_level(name, [*levels, None], {value.name: rng.random(len(levels) + 2)})
            )
        numbers = value.column(run(coding[-1:], given)).drop_nulls().to_numpy()
        size = float(np.abs(numbers).max(initial=0)) or 1.0
        scaled = call("multiply", value, rng.uniform(1, 2) / size)
        terms.append(call("coalesce", scaled, rng.uniform(2, 3)))
    checksum = call("add", *terms)
    keys = checksum.column(run(coding, given))
    # In the order of the checksums, the table does not follow that of the training rows either.
    rows = np.unique(keys.to_numpy(), return_index=True)[1]
    values = lookup.values[np.append(rows, len(keys))]
    return [
        *coding,
        replace(lookup, by=(checksum,), keys=pl.DataFrame({"0": keys[rows]}), values=values),
    ]
