"""Hooks in HTTP libraries. The application gets the same bytes, at the same time."""
