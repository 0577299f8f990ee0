"""featuretools with LightGBM on one task, for tasks.py. It runs in an environment of its own.

Deep feature synthesis goes to depth 2 with the default primitives and each row's cutoff time.
It makes one pass for each distinct cutoff, so where there are thousands they are cut to whole days.
LightGBM stops early on the last fifth of the training rows. Only the fit is timed.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from woodwork.logical_types import Categorical

MAX_CUTOFFS = 2_000


def read(folder, name, time_column=None):
    dates = [time_column] if time_column else []
    path = folder / f"{name}.csv.gz"
    return pd.read_csv(path, parse_dates=dates, date_format="ISO8601", na_values=["\\N"])


def entity_set(folder, task, main):
    """featuretools links only to an index, so a key that is none gets a table of its own."""
    tables, relationships, indexes = {"main": main}, [], {}
    times = {"main": task["time_column"]}
    for link in task["links"]:
        name, parent, key, parent_key = (link[k] for k in ("table", "parent", "key", "parent_key"))
        if name not in tables:
            tables[name] = read(folder, name, link["time_column"]).dropna(subset=key)
            times[name] = link["time_column"]
        if link["relation"] == "lookup":
            indexes[name] = key
            relationships.append((name, key, parent, parent_key))
            continue
        owners = [one[0] for one in relationships if one[2:] == (parent, parent_key)]
        owner = parent if indexes.get(parent) == parent_key else next(iter(owners), None)
        if owner is None:
            owner = f"{parent_key} values"
            tables[owner], indexes[owner] = (
                tables[parent][[parent_key]].drop_duplicates(),
                parent_key,
            )
            relationships.append((owner, parent_key, parent, parent_key))
        relationships.append((owner, indexes[owner], name, key))
    entities = ft.EntitySet()
    for name, table in tables.items():
        keys = {one[1] for one in relationships if one[0] == name}
        keys |= {one[3] for one in relationships if one[2] == name}
        table = table.dropna(subset=indexes.get(name, [])).reset_index(drop=True)
        for key in keys:
            table[key] = table[key].convert_dtypes().astype(str)
        entities.add_dataframe(
            table,
            name,
            index=indexes.get(name, "row"),
            make_index=name not in indexes,
            time_index=times.get(name),
            logical_types=dict.fromkeys(keys, Categorical),
        )
    for relationship in relationships:
        entities.add_relationship(*relationship)
    return entities


def main(folder, task):
    clock = task["time_column"]
    table = read(folder, "main", clock)
    y = table.pop(task["target"]).to_numpy()
    if task["split"] == "random":
        train, test = next(KFold(3, shuffle=True, random_state=0).split(y))
    else:
        is_test = (table[clock] >= task["split"]["test_from"]).to_numpy()
        train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
        train = train[np.argsort(table[clock].to_numpy()[train], kind="stable")]

    def features(rows):
        which = {"instance_ids": rows}
        if clock:
            cutoffs = pd.DataFrame({"instance_id": rows, "time": table[clock].to_numpy()[rows]})
            which = {"cutoff_time": cutoffs}
        matrix = ft.calculate_feature_matrix(definitions, entities, **which).loc[rows]
        return matrix.set_axis(range(matrix.shape[1]), axis=1)

    started = time.process_time()
    # A row must see itself at its cutoff, and no event of that same moment.
    if clock:
        if table[clock].nunique() > MAX_CUTOFFS:
            table[clock] = table[clock].dt.floor("D")
        table[clock] -= pd.Timedelta(microseconds=1)
    entities = entity_set(folder, task, table.copy())
    definitions = ft.dfs(entityset=entities, target_dataframe_name="main", features_only=True)
    matrix, cut = features(train), len(train) * 4 // 5
    is_regression = task["task"] == "regression"
    kind = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    model = kind(n_estimators=2_000, learning_rate=0.05, n_jobs=1, verbose=-1)
    held_out, stopping = (matrix[cut:], y[train[cut:]]), lightgbm.early_stopping(50, verbose=False)
    model.fit(matrix[:cut], y[train[:cut]], eval_set=[held_out], callbacks=[stopping])
    seconds = time.process_time() - started
    if is_regression:
        loss = np.sqrt(np.mean((model.predict(features(test)) - y[test]) ** 2))
    else:
        proba = model.predict_proba(features(test))[y[test, None] == model.classes_]
        loss = -np.log(proba.clip(1e-4)).mean()
    print(json.dumps({"loss": float(loss), "seconds": seconds}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
