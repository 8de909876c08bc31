"""Collect the decisions of a run as they are made."""
