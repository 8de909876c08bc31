"""Scoring steps against their run's goal, with an embedding model."""
