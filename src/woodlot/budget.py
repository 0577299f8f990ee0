"""The time limit, as one object that each stage takes its share of."""

import math
import time
from dataclasses import dataclass
from enum import Enum
from typing import Self

from woodlot.errors import WoodlotError


class Cost(float, Enum):
    """Rough seconds for one unit of work that cannot be interrupted once it is begun."""

    MINED_ROW = 1e-4
    TREE_ROW = 5e-6
    GRAM_PRODUCT = 5e-11


class OutOfTime(Exception):
    """The budget ran out before a piece of work had any result."""


@dataclass(frozen=True)
class Budget:
    """The time until `deadline`, which is in this machine's `time.monotonic` seconds."""

    deadline: float = math.inf

    @classmethod
    def of(cls, seconds: float | None, started: float | None = None) -> Self:
        """Count a user's time limit from `started`, by default now. None is no limit."""
        return cls() if seconds is None else cls((started or time.monotonic()) + seconds)

    @property
    def left(self) -> float:
        """The seconds until the deadline, or 0."""
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def is_limited(self) -> bool:
        """Whether there is a deadline."""
        return self.deadline < math.inf

    def share(self, fraction: float) -> "Budget":
        """Return a budget that starts now, with this fraction of the time left."""
        return Budget(time.monotonic() + fraction * self.left)

    def less(self, seconds: float) -> "Budget":
        """Return a budget that keeps `seconds` back for later work."""
        return Budget(self.deadline - seconds)

    def require(self, seconds: float = 0.0) -> None:
        """Raise `OutOfTime` unless more than `seconds` are left."""
        if self.left <= seconds:
            raise OutOfTime


def check_time_limit(seconds: float | None) -> None:
    """Refuse a limit in which no model can be fitted."""
    if seconds is not None and not seconds > 0:
        raise WoodlotError(f"The time limit is a number of seconds above 0, not {seconds}.")
