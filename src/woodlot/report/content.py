"""What the report page shows, as plain objects."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

if TYPE_CHECKING:
    from woodlot.audit.profile import ColumnProfile
    from woodlot.auto.effects import Effect
    from woodlot.evaluation.confusion import ConfusionMatrix
    from woodlot.evaluation.curves import RocCurve
    from woodlot.evaluation.intervals import Score
    from woodlot.evaluation.metrics import Metric
    from woodlot.report.outline import Node


@dataclass(frozen=True)
class Remark:
    """A check or a piece of advice. Plain strings in it are escaped; `Markup` is not."""

    title: str
    text: str
    tone: Literal["good", "note", "warning"] = "note"


@dataclass(frozen=True)
class ScoreLine:
    """One metric, for the model and for a constant prediction."""

    metric: "Metric"
    score: "Score"
    baseline: float | None


@dataclass(frozen=True)
class ClassResults:
    """Held-out class predictions. `happened` and `probability` are about one class a row."""

    confusion: "ConfusionMatrix"
    roc: "RocCurve | None"
    roc_caption: str
    happened: NDArray[Any]
    probability: NDArray[Any]
    calibration_caption: str


@dataclass(frozen=True)
class AmountResults:
    """Held-out predictions of an amount."""

    actual: NDArray[Any]
    predicted: NDArray[Any]


@dataclass(frozen=True)
class Contender:
    """A line of the leaderboard. The blend itself has no weight."""

    name: str
    score: float
    weight: float | None


@dataclass(frozen=True)
class Bar:
    """A feature or column with its share of all importance."""

    name: str
    share: float
    mined: bool = False


@dataclass(frozen=True)
class Discovery:
    """A mined feature with its evidence. `gain` is the share by which it cut the held-out loss."""

    name: str
    sources: tuple[str, ...]
    examples: list[tuple[str, str]]
    coverage: float
    gain: float
    mined: bool


@dataclass(frozen=True)
class Sketch:
    """A small tree that imitates the model, and a sentence on how closely."""

    root: "Node"
    caption: str


@dataclass(frozen=True)
class Slice:
    """The rows with one value or range in one column, and their mean error."""

    column: str
    group: str
    n_rows: int
    error: float


@dataclass(frozen=True)
class Slices:
    """The worst slices. The error is the share predicted wrongly, or the mean absolute error."""

    worst: list[Slice]
    overall: float
    is_share: bool


@dataclass(frozen=True)
class Shift:
    """A column that differs between two tables. `distance` is the share of rows that moved."""

    column: str
    distance: float
    group: str
    train_share: float
    test_share: float


@dataclass(frozen=True)
class Page:
    """Everything on the page, in its order. What was not measured is None or empty."""

    target: str
    facts: list[str]
    summary: list[str]
    scores: list[ScoreLine]
    n_headline_scores: int
    results: ClassResults | AmountResults | None
    leaderboard: list[Contender]
    leaderboard_metric: "Metric"
    checks: list[Remark]
    slices: Slices | None
    shifts: list[Shift]
    feature_bars: list[Bar]
    column_bars: list[Bar]
    importance_method: str
    discoveries: list[Discovery]
    mining_note: str
    effects: list["Effect"]
    sketch: Sketch | None
    advice: list[Remark]
    columns: list["ColumnProfile"]
    roles: dict[str, str]
    notices: list[str]
    command: str
    settings: dict[str, str]
