"""The typed training data: its target, weights, groups, times and folds."""
