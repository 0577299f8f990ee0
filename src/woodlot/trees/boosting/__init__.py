"""Gradient boosting: one compiled loop for every loss, on histograms of byte codes."""
