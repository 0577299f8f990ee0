"""What the five scripts share: their arguments, their tables, and where their results go."""

import argparse
from pathlib import Path

import polars as pl

import woodlot as wl
from woodlot.workflow import demo_tables

COLUMNS = ["Survived", "Pclass", "Name", "Sex", "Age", "SibSp", "Parch", "Ticket", "Fare"]
COLUMNS += ["Cabin", "Embarked"]


class Study:
    """The Kaggle tables in `data`, or else the demo's, and a folder for plots and submissions."""

    def __init__(self, data: Path | None, out: Path) -> None:
        self.data, self.out = data, out
        out.mkdir(parents=True, exist_ok=True)
        if data is None:
            print("No --data, so this runs on the demo's table: published figures do not apply.")
        train, test = _demo_cells() if data is None else (data / "train.csv", data / "test.csv")
        self.train, self.test = wl.read_table(train), wl.read_table(test)
        self.X, self.y = self.train.drop("Survived"), self.train["Survived"]

    @classmethod
    def from_command_line(cls, description: str) -> "Study":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", type=Path, help="the folder with train.csv and test.csv")
        parser.add_argument("--out", type=Path, default=Path("titanic-out"), help="for the results")
        arguments = parser.parse_args()
        try:
            return cls(arguments.data, arguments.out)
        except wl.WoodlotError as error:
            parser.error(str(error))

    def section(self, title: str, *results: object) -> None:
        print(f"\n== {title} ==", *results, sep="\n\n")

    def figure(self, label: str, ours: object, theirs: object, source: str = "published") -> None:
        """Print our figure, and the study's beside it if the data is the study's."""
        shown = f"{ours:.7g}" if isinstance(ours, float) else ours
        print(f"{label}: {shown}" + (f"   ({source}: {theirs})" if self.data else ""))

    def plot(self, name: str, figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=110)

    def submit(self, name: str, predictions) -> None:
        path = self.out / f"{name}.csv"
        wl.write_table(self.test.select("PassengerId", Survived=pl.Series(predictions)), path)
        print(f"Wrote {path}")


def _demo_cells() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give the demo's tables Kaggle's column names and passenger numbers."""
    names = {name: name.lower() for name in COLUMNS}
    train, test = (table.select(**names) for table in demo_tables())
    test = test.drop("Survived").with_row_index("PassengerId", 1 + train.height)
    return train.with_row_index("PassengerId", 1), test
