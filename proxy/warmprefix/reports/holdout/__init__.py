"""Compares the arms of a holdout. `intervals.py` gives the method."""
