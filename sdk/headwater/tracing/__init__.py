"""Runs, turns, calls and streams, and the events that describe them."""
