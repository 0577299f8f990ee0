"""The names that assessment.py imports; they live in `report.summary`."""

from woodlot.report.summary import SCORE_HEADER, score_rows

__all__ = ["SCORE_HEADER", "score_rows"]
