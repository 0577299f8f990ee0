import numpy as np
import polars as pl
import pytest
from scipy.stats import f_oneway

from woodlot.audit.dependence import find_dependence, find_fixing_subject
from woodlot.audit.grouping import Grouping
from woodlot.data.dataset import Dataset

N = 1200
DAYS = pl.Series((np.datetime64("2020-01-01") + np.arange(N)).astype("datetime64[us]"))


def beside_noise(rng, y, **columns):
    """Return a shuffled table of `columns` and two of noise, with its target."""
    table = pl.DataFrame({**columns, "a": rng.normal(size=N), "b": rng.normal(size=N)})
    order = rng.permutation(N)
    return Dataset.read(table[order], y[order], None)


def keyed(rng, name, n_keys, spell=str, noise=None):
    who = np.arange(N) % n_keys
    effect = rng.normal(size=n_keys)[who]
    y = effect > 0 if noise is None else effect + noise * rng.normal(size=N)
    return beside_noise(rng, y, **{name: [spell(each) for each in who.tolist()]})


def attributes(rng, n_people, noise=0.0):
    who = rng.integers(n_people, size=N)
    own = {"age": rng.integers(18, 80, n_people), "height": rng.integers(150, 200, n_people)}
    own["area"] = rng.choice(list("nesw"), n_people)
    y = rng.normal(size=n_people)[who] + noise * rng.normal(size=N)
    columns = {name: values[who] for name, values in own.items()}
    return beside_noise(rng, y if noise else y > 0, weekday=rng.integers(7, size=N), **columns)


def oversampled(rng):
    dataset = beside_noise(rng, rng.random(N) < 0.1)
    rows = np.r_[np.arange(N), rng.choice(np.flatnonzero(dataset.target.values), 800)]
    return dataset.take(rows)


def monthly(rng, spell, year="SaleYear", part="SaleMonth", n_parts=12):
    month = np.arange(N) // 10
    y = rng.normal(size=120).cumsum()[month] + rng.normal(size=N)
    return beside_noise(rng, y, **{year: 1990 + month // n_parts, part: spell(month % n_parts)})


MONTHS = np.array("Jan Feb Mar Apr May June July Aug Sept Oct Nov Dec".split())  # noqa: SIM905
MONATE = np.array("Jan Feb März Apr Mai Juni Juli Aug Sep Okt Nov Dez".split())  # noqa: SIM905
PACKED_MONTHS = 201001 + np.arange(N) // 120 * 100 + np.arange(N) // 10 % 12
FOUND = {
    "a few codes": (lambda rng: keyed(rng, "v", 14, "L{}".format), "subject", ["v"]),
    "a German name": (lambda rng: keyed(rng, "Kundennr", 8, "K{}".format), "subject", ["Kundennr"]),
    "addresses": (lambda rng: keyed(rng, "v", 200, "u{}@a.example".format, 1), "subject", ["v"]),
    "long numbers": (
        lambda rng: keyed(rng, "v", 200, lambda n: 10**6 + 997 * n, 1),
        "subject",
        ["v"],
    ),
    "unnamed months": (lambda rng: monthly(rng, MONATE.take, "p", "q"), "time", ["p", "q"]),
    "quarters": (
        lambda rng: monthly(rng, lambda q: np.char.add("Q", (q + 1).astype(str)), "yr", "qtr", 4),
        "time",
        ["yr", "qtr"],
    ),
    "packed months": (
        lambda rng: beside_noise(rng, rng.normal(size=N).cumsum(), p=PACKED_MONTHS),
        "time",
        ["p"],
    ),
    "patients": (lambda rng: keyed(rng, "patient", 12, "P{}".format), "subject", ["patient"]),
    "numbers": (lambda rng: keyed(rng, "who", 300, lambda n: n + 1000), "subject", ["who"]),
    "codes": (lambda rng: keyed(rng, "tag", 200, "K-{}".format, 0.8), "subject", ["tag"]),
    "an id": (lambda rng: keyed(rng, "user_id", 40, lambda n: 97 * n, 1), "subject", ["user_id"]),
    "attributes": (lambda rng: attributes(rng, 300), "subject", None),
    "attributes of few": (lambda rng: attributes(rng, 25), "subject", None),
    "attributes and noise": (lambda rng: attributes(rng, 200, 0.6), "subject", None),
    "copies": (oversampled, "copies", ["a", "b"]),
    "a brand": (lambda rng: keyed(rng, "brand", 100, "B{}".format, 0.3), "category", ["brand"]),
    "a shop": (lambda rng: keyed(rng, "shop", 30, "S{}".format, 0.3), "category", ["shop"]),
    "words": (
        lambda rng: keyed(rng, "job", 25, lambda n: "ab" * (n + 1) + "z"),
        "category",
        ["job"],
    ),
    "a walk": (lambda rng: beside_noise(rng, rng.normal(size=N).cumsum(), at=DAYS), "time", ["at"]),
    "a trend": (
        lambda rng: beside_noise(rng, np.arange(N) + 99 * rng.normal(size=N), date=DAYS),
        "time",
        ["date"],
    ),
    "a birth date": (
        lambda rng: beside_noise(rng, np.arange(N) + 99 * rng.normal(size=N), born=DAYS),
        "date",
        ["born"],
    ),
    "months": (lambda rng: monthly(rng, lambda m: m + 1), "time", ["SaleYear", "SaleMonth"]),
    "month names": (lambda rng: monthly(rng, MONTHS.take), "time", ["SaleYear", "SaleMonth"]),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("make", "kind", "columns"), FOUND.values(), ids=FOUND)
def test_planted_dependence_is_found(make, kind, columns, seed):
    found = find_dependence(make(np.random.default_rng(seed)))
    assert found.kind == kind
    assert found.columns == columns if columns else {"age", "height", "area"} >= {*found.columns}


def lookup(rng):
    parts = rng.integers(6, size=(3, N))
    y = rng.integers(2, size=(6, 6, 6))[tuple(parts)]
    return Dataset.read(pl.DataFrame(parts.T), y, None)


def rule_of_flags(rng):
    kind = rng.integers(60, size=N)
    flags = {f"flag{n}": (rng.random(60) < 0.12)[kind] for n in range(30)}
    return beside_noise(rng, np.sum(list(flags.values()), axis=0) % 2, **flags)


SIZES = np.random.default_rng(0).integers(200, size=N)
INDEPENDENT = {
    "a key without effect": lambda rng: beside_noise(rng, rng.normal(size=N), customer=SIZES),
    "a date without effect": lambda rng: beside_noise(rng, rng.random(N) < 0.1, date=DAYS),
    "a weekly pattern": lambda rng: beside_noise(
        rng, (np.arange(N) % 7 > 4) + 0.3 * rng.normal(size=N), date=DAYS
    ),
    "a size that fixes the target": lambda rng: beside_noise(rng, np.sqrt(SIZES), size=SIZES),
    "an amount that is often 0": lambda rng: beside_noise(
        rng, SIZES > 50, pay=(SIZES - 50).clip(0) / 4
    ),
    "a threshold": lambda rng: beside_noise(rng, SIZES > 70, size=SIZES),
    "a year of make": lambda rng: beside_noise(rng, SIZES + rng.normal(size=N), year=1800 + SIZES),
    "a few kinds of device": lambda rng: keyed(rng, "device", 8, lambda n: "x" * (n + 1), 1),
    "a sorted survival time": lambda rng: Dataset.read(
        pl.DataFrame({"time": (time := np.sort(rng.exponential(900, N)))}), time + SIZES, None
    ),
    "a rule of rare flags": rule_of_flags,
    "a few plans": lambda rng: keyed(rng, "plan", 5),
    "few columns that repeat by chance": lookup,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", INDEPENDENT.values(), ids=INDEPENDENT)
def test_independent_rows_raise_no_alarm(make, seed):
    assert find_dependence(make(np.random.default_rng(seed))) is None


@pytest.mark.parametrize(("noise", "is_fixed"), [(None, True), (0.2, True), (1.0, False)])
def test_a_subject_fixes_the_target_only_if_little_else_moves_it(noise, is_fixed):
    found = find_fixing_subject(keyed(np.random.default_rng(0), "patient", 100, noise=noise))
    assert (found is not None) == is_fixed


def test_likeness_follows_from_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(40, 1)) + rng.normal(size=(40, 30))
    f = f_oneway(*y).statistic
    grouping = Grouping.by([pl.Series(np.arange(N) // 30)])
    likeness = grouping.likeness((y - y.mean()).reshape(-1, 1))
    assert likeness.correlation == pytest.approx(1 - N / (39 * f + N - 40))


def test_missing_and_placeholder_keys_name_nobody():
    key = pl.Series(["guest"] * 20 + [None] * 3 + ["a", "a", "b", "b"])
    assert sorted(Grouping.by([key]).sizes) == [1] * 23 + [2, 2]
