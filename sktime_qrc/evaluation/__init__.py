"""Metrics, backtests, reports, plots and reservoir diagnostics."""
