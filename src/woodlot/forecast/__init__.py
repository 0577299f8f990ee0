"""Forecasting: features from a series' own history, and learners judged by backtests."""
