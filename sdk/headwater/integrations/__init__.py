"""Capture of model clients and agent frameworks, with no change to the application."""
