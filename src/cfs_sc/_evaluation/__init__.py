"""Splitting, metrics, baselines and stability."""
