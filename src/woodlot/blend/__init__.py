"""The learners of the Auto estimators, and the weighting of their predictions."""
