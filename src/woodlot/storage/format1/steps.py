"""The operations that each fitted step of format 1 stood for."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np
import polars as pl

from woodlot.runtime import sql
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import AsOf, Lookup, TokenSum, by_level, number_frame
from woodlot.runtime.operations import Compute, Fill, Operation
from woodlot.runtime.program import program_of
from woodlot.runtime.slots import Reading, Slot, scratch
from woodlot.runtime.windows import GROUP, Line, window_operations
from woodlot.storage.format1.saved import Saved, restored

_CLOCK = r"(?i)([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?\s*([ap]\.?m\b)?"
_WORD = r"[\p{L}\p{N}]+(?:\.[0-9]+)*"
_ARITHMETIC = {
    "sum": "sum_known",
    "difference": "subtract",
    "product": "multiply",
    "ratio": "divide",
}
_SIGNS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_READINGS: dict[type, Reading] = {float: "number", str: "level"}
_FOUND = Slot(scratch("found"), "value")


def operations_of(step: Saved) -> Sequence[Operation]:
    """Return the operations of any fitted step but a recipe and `ApplyToColumns`."""
    if hasattr(step, "selected_"):
        return []
    if not hasattr(step, "name"):
        return _of_several_columns(step)
    # The miner names each of its steps, and only the step's class knows another's default name.
    names = [step.name or _unfitted(step).default_name()]
    names = [f"{names[0]}: {label}" for label in getattr(step, "labels_", ())] or names
    return _of_a_table(step, names) or [Compute({names[0]: _formula(step)})]


def _unfitted(step: Saved) -> Any:
    made = restored(Saved(**{key: one for key, one in vars(step).items() if key[-1] != "_"}))
    made.target_ = getattr(step, "target_", None)
    return made


def _formula(step: Saved) -> Formula:
    columns = _names(getattr(step, "columns", ()))
    match step.class_name:
        case "Arithmetic" if step.of_dates_:
            return call("days_between", *(Slot(name, "date") for name in columns))
        case "Arithmetic":
            return call(_ARITHMETIC[step.operation], *map(Slot, columns))
        case "CountValue":
            test, *value = ["is_missing"] if step.value is None else ["equals", step.value]
            flags = (call(test, Slot(name, "value"), *value) for name in columns)
            return call("whole", call("add", *flags))
        case "Cross":
            levels = (call("replace", Slot(name, "text"), r"\.0$", "") for name in columns)
            return call("concat", " & ", *(call("coalesce", level, "missing") for level in levels))
        case "DatePart":
            return call(step.part.replace(" ", "_"), Slot(step.column, "date"))
        case "Expression":
            return call(
                "sql", step.sql, *(Slot(name, "value") for name in sql.rebuild(step.sql)[1])
            )
        case "FixedWidthBins":
            bins = call("whole", call("bin", Slot(step.column), step.origin, step.width))
            return call("bin_label", bins, step.origin, step.width) if step.labels else bins
    return _text_formula(step, Slot(step.column, "text"))


def _text_formula(step: Saved, text: Formula) -> Formula:
    position = getattr(step, "position", 1)
    index = position - (position > 0)
    match step.class_name:
        case "Extract":
            return call("strip", call("extract", text, step.pattern, int(_has_group(step.pattern))))
        case "ExtractToken":
            how = ("matches", r"\S+") if step.separator is None else ("split", step.separator)
            tokens = call(how[0], text, how[1])
            run = call("join", tokens, index, step.count, step.separator or " ")
            return call("strip", call("item", tokens, index) if step.count == 1 else run)
        case "ExtractPrefix":
            prefix = call("prefix", text, step.length)
            return call("strip", call("upper", prefix) if step.upper else prefix)
        case "TextShape":
            return call("replace", call("replace", text, r"\p{L}+", "A"), "[0-9]+", "9")
        case "TextLength":
            return (
                call("count_matches", text, r"\S+")
                if step.unit == "words"
                else call("length", text)
            )
        case "HasWord":
            word, edge = pl.escape_regex(step.word), r"[^\p{L}\p{N}]"
            return call("contains", text, f"(?:^|{edge})(?i:{word})(?:$|{edge})")
        case "ExtractNumber":
            pattern = f"({_number(step.decimal)}){'' if step.unit is None else _unit(step.unit)}"
            text = call("item", call("matches", text, pattern), index) if index else text
            return call("number", call("extract", text, pattern, 1), step.decimal)
        case "ExtractQuantity":
            number, totals = _number(step.decimal), []
            for unit, worth in step.units.items():
                pattern = number + _unit(unit) if unit else rf"^[^\p{{L}}0-9]*?{number}\W*$"
                total = call("total", call("matches", text, pattern), number, step.decimal)
                totals.append(call("multiply", total, worth))
            return call("sum_known", *totals)
        case "ClockTime":
            h, m, s = (call("number", call("extract", text, _CLOCK, n), ".") for n in (1, 2, 3))
            is_pm = call("contains", call("extract", text, _CLOCK, 4), "^[pP]")
            h = call("coalesce", call("add", call("modulo", h, 12), call("multiply", is_pm, 12)), h)
            seconds = call("sum_known", call("multiply", h, 3600), call("multiply", m, 60), s)
            return call("divide", seconds, 3600)
    raise ValueError(f"it holds a {step.class_name!r}, which is no step")


def _of_a_table(step: Saved, names: list[str]) -> Sequence[Operation]:
    """Return the operations of a step that looks its one feature up, and none for another."""
    name = names[0]

    def by_key(outputs: list[str], values: Any) -> Lookup:
        by = tuple(Slot(key, "key") for key in _names(step.keys))
        return Lookup(by, step.keys_, number_frame(outputs, values))

    match step.class_name:
        case "QuantileBins":
            bins = step.levels_ if step.labels else range(len(step.levels_))
            starts = np.append(-np.inf, np.nextafter(step.cuts_, np.inf))
            return [AsOf(Slot(step.column), starts, pl.DataFrame({name: [*bins, None]}))]
        case "MergeLevels":
            other = None if step.others in ("keep", "missing") else step.others
            new = pl.Series([*step.renamed_.values(), None, other], dtype=pl.String, strict=False)
            kept = call("coalesce", _FOUND, Slot(step.column, "level"))
            lookup = by_level(step.column, [*step.renamed_, None], {_FOUND.name: new})
            return [lookup, Compute({name: kept if step.others == "keep" else _FOUND})]
        case "GroupSize":
            has_no_group = call("is_missing", Slot(_names(step.keys)[0], "value"))
            size = call("if", has_no_group, None, _FOUND)
            return [by_key([_FOUND.name], step.values_), Compute({name: size})]
        case "GroupStatistic" if step.compare is not None:
            compared = call(_ARITHMETIC[step.compare], Slot(step.column), _FOUND)
            return [by_key([_FOUND.name], step.values_), Compute({name: compared})]
        case "GroupStatistic" | "GroupOutcome":
            return [by_key(names, step.values_)]
        case "NearbyOutcome":
            groups = None
            if step.keys:
                groups = by_key([GROUP], np.append(np.arange(len(step.keys_)), np.nan)[:, None])
            line = Line(step.marks_, step.places_, step.totals_, step.neighbours)
            return window_operations(line, step.column, step.reach_, groups, names)
        case "WordOutcome":
            words = call("matches", call("lower", Slot(step.column, "text")), _WORD)
            return [TokenSum(tuple(names), words, step.words_, step.weights_, step.prior_)]
    return []


def _of_several_columns(step: Saved) -> Sequence[Operation]:
    before: list[Operation] = []
    formulas: dict[str, Formula] = {}
    match step.class_name:
        case "Pairwise":
            for sign in step.operations:
                for pair in (permutations if sign == "/" else combinations)(step.operands_, 2):
                    name = f" {sign.replace('*', '×')} ".join(map(_enclosed, pair))
                    formulas[name] = call(_SIGNS[sign], *map(Slot, pair))
        case "MergeRareLevels":
            for name, common in step.common_.items():
                before.append(by_level(name, [*common, None], {name: [*common, None, step.label]}))
        case "OrdinalCodes":
            for name, levels in step.levels_.items():
                codes = {name: [*range(len(levels)), None, None]}
                before.append(by_level(name, [*levels, None], codes, tells=True))
        case "BinaryCodes":
            for name, levels in step.levels_.items():
                numbers, n_bits = np.append(np.arange(len(levels) + 1), 0), len(levels).bit_length()
                bits = {f"{name} bit {bit}": numbers >> bit & 1 for bit in range(n_bits)}
                before.append(by_level(name, [None, *levels], bits, tells=True))
        case "OneHot":
            for name, levels in step.levels_.items():
                code = Slot(scratch(f"code of {name}"))
                numbered = {code.name: np.arange(len(levels) + 2.0)}
                before.append(by_level(name, [*levels, None], numbered, tells=True))
                for at in range(bool(step.drop_first), len(levels)):
                    formulas[f"{name}={levels[at]}"] = call("equals", code, at)
                if name in step.with_gaps_:
                    formulas[f"{name} is missing"] = call("equals", code, len(levels))
        case "Impute":
            by = tuple(Slot(name, "level") for name in _names(step.by))
            for name, fill in step.fills_.items():
                choices = [Slot(name, _READINGS.get(type(fill), "value"))]
                if by:
                    groups, typical = step.group_fills_[name], scratch(f"typical {name}")
                    values = pl.DataFrame(
                        {typical: groups["value"].clone().append(groups["value"].clear(1))}
                    )
                    before.append(Lookup(by, pl.DataFrame(groups.get_columns()[:-1]), values))
                    choices.append(Slot(typical, "value"))
                formulas[name] = call("coalesce", *choices, fill)
        case "ImputeByModel" | "ImputeByNeighbours":
            for name, model in step.models_.items():
                value = Slot(name, "number" if name in step.numbers_ else "level")
                formulas[name] = filled = Slot(scratch(f"filled {name}"), "value")
                predictor = program_of(model) or restored(model)
                before.append(Fill(filled.name, value, tuple(step.predictors_[name]), predictor))
        case _:
            raise ValueError(f"it holds a {step.class_name!r}, which is no step")
    return [*before, Compute(formulas)] if formulas else before


def _names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _enclosed(name: str) -> str:
    name = name.replace(": ", " ")
    return f"({name})" if any(f" {sign} " in name for sign in "+-/×&") else name


def _has_group(pattern: str) -> bool:
    """Ask for the type of the result alone, since running a query would start Polars' threads."""
    groups = pl.LazyFrame(schema={"text": pl.String}).select(pl.first().str.extract_groups(pattern))
    return bool(groups.collect_schema().dtypes()[0].to_schema())  # type: ignore[attr-defined]


def _number(decimal: str) -> str:
    point, comma = {".": ("[.]", "[,]"), ",": ("[,]", "[.]")}[decimal]
    whole = f"(?:[0-9]{{1,3}}(?:{comma}[0-9]{{2,3}})*{comma}[0-9]{{3}}|[0-9]+)"
    return rf"(?:(?:^|[\s(])-\p{{Sc}}?)?(?:{whole}(?:{point}[0-9]+)?|^{point}[0-9]+)"


def _unit(unit: str) -> str:
    words = r"\s*".join(map(pl.escape_regex, unit.split()))
    return rf"\s*(?i:{words})" + r"(?:\b|[0-9_])" * unit[-1:].isalpha()
