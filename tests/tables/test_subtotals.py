import numpy as np
import polars as pl
import pytest

from woodlot import read_table
from woodlot.tables import Schema, iter_tables

GROUPS = {"North": [(3, 10.5), (4, 20)], "East": [(7, 1.25)], "South": [(1, 5), (2, 6), (8, 7)]}
DATA = [(name, "tea", 2024, n, x) for name, rows in GROUPS.items() for n, x in rows]
HEADER = ("region", "item", "year", "count", "sales")


def report(subtotal):
    rows = [HEADER]
    for name, figures in GROUPS.items():
        rows += [row for row in DATA if row[0] == name]
        rows.append((*subtotal(name), *map(sum, zip(*figures, strict=True))))
    return [*rows, ("Grand Total", "", "", 25, 49.75)]


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "subtotal",
    [
        lambda name: ("Subtotal", "", ""),
        lambda name: (f"{name} Total", "", ""),
        lambda name: (f"Total {name}", "", 2024),
        lambda name: (name, "Zwischensumme", ""),
        lambda name: ("", "TOTAL:", ""),
    ],
)
def test_subtotals_are_skipped_and_told(file, workbook, notices, subtotal):
    rows = report(subtotal)

    assert read_table(file(as_csv(rows))).rows() == DATA
    assert read_table(workbook(Sales=rows)).rows() == DATA
    assert sum("subtotals (first" in notice for notice in notices) == 2


def test_nested_subtotals_are_found_across_batches(file):
    amounts = np.random.default_rng(0).integers(1, 1_000, (3, 4, 50))
    rows = [("shop", "amount")]
    for year in amounts:
        for quarter in year:
            rows += [*(("a", amount) for amount in quarter), ("Subtotal", quarter.sum())]
        rows.append(("Year total", year.sum()))
    path = file(as_csv(rows))

    schema, whole = Schema.settle(path)
    batches = [typed for _, typed in iter_tables(path, schema, batch_rows=16)]

    assert whole["amount"].to_list() == amounts.ravel().tolist()
    assert pl.concat(batches).equals(whole)


def test_a_subtotal_that_does_not_add_up_is_kept_and_told(file, notices):
    text = "shop,amount\na,1\nb,2\nSubtotal,9\nc,4\nd,5\n"

    assert len(read_table(file(text))) == 5
    assert "Kept 1 row with a label such as 'Subtotal'" in notices[0]


def test_a_firm_called_total_counts_towards_its_group(file):
    group = "Shell,5\nBP,7\nSubtotal,12\n"
    text = f"firm,sales\n{group}Eni,2\nTotal SA,30\nOMV,4\nSubtotal,36\n{group}"

    assert read_table(file(text))["sales"].to_list() == [5, 7, 2, 30, 4, 5, 7]


@pytest.mark.parametrize("n_rows", [40, 1_000])
@pytest.mark.parametrize("most", [1, 3, 10])
def test_a_level_called_total_stays_though_some_rows_add_up(file, notices, n_rows, most):
    rng = np.random.default_rng(0)
    damage, claims = rng.choice(["Total loss", "Minor"], n_rows), rng.integers(0, most + 1, n_rows)
    rows = [("damage", "claims"), *zip(damage, claims, strict=True)]

    assert len(read_table(file(as_csv(rows)))) == n_rows
    assert notices == []
