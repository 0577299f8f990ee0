from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import woodlot as wl

START = datetime(2024, 1, 1)


@pytest.fixture(scope="session")
def shop():
    """Customers who leave if they have ordered little of late, or live in a poor region."""
    rng = np.random.default_rng(0)
    n_customers, n_orders, n_lines = 600, 6_000, 12_000
    as_of, region = rng.integers(200, 300, n_customers), rng.integers(0, 12, n_customers)
    buyer, day = rng.integers(0, n_customers, n_orders), rng.uniform(0, 365, n_orders)
    order, product = rng.integers(0, n_orders, n_lines), rng.integers(0, 30, n_lines)
    income = rng.normal(size=12)
    is_seen = day < as_of[buyer]
    n_recent = np.bincount(buyer, is_seen & (day >= as_of[buyer] - 90), n_customers)
    n_toys = np.bincount(buyer[order], is_seen[order] & (product < 5), n_customers)
    margin = 1.2 * (2.5 - n_recent) - income[region] + 1.2 * (n_toys - n_toys.mean())

    def dates(days):
        return [START + timedelta(minutes=int(one * 1440)) for one in days]

    customers = {
        "customer_id": np.arange(n_customers) + 100,
        "region": [f"R{one}" for one in region],
        "as_of": dates(as_of),
        "left": (margin + rng.logistic(size=n_customers) > 0).astype(int),
    }
    tables = {
        "regions": {"code": [f"R{one}" for one in range(12)], "income": income.round(2)},
        "orders": {
            "id": np.arange(n_orders),
            "customer_id": buyer + 100,
            "placed_at": dates(day),
            "amount": rng.gamma(2, 20, n_orders).round(2),
        },
        "lines": {"order_id": order, "product_id": product},
        "products": {"id": np.arange(30), "kind": ["toy"] * 5 + ["food"] * 15 + ["tool"] * 10},
    }
    return SimpleNamespace(
        customers=pl.DataFrame(customers),
        related={name: pl.DataFrame(columns) for name, columns in tables.items()},
        links=[
            wl.Link("regions", on="code", parent_on="region"),
            wl.Link("orders", on="customer_id", time="placed_at"),
            wl.Link("lines", on="order_id", parent="orders", parent_on="id"),
            wl.Link("products", on="id", parent="lines", parent_on="product_id"),
        ],
    )


@pytest.fixture(scope="session")
def model(shop):
    rows = shop.customers
    model = wl.AutoClassifier("forest")
    return model.fit(rows, "left", times=rows["as_of"], related=shop.related, links=shop.links)
