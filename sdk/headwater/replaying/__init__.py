"""Record a run's decisions, and replay them with no model."""
