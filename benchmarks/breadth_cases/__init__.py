"""The rows of breadth.py: each public name at work, beside the usual tool where there is one.

A case gets the columns that it asks for, renamed x0, x1, ..., so that an array can stand in for
a frame. Each side is a function of that table and a target.
"""

from .estimators import estimators
from .evaluations import evaluations
from .files import files
from .plots import plots
from .selectors import selectors
from .steps import row_steps, table_steps


def all_cases():
    steps = [*row_steps(), *table_steps(), *selectors()]
    return [*files(), *estimators(), *steps, *evaluations(), *plots()]
