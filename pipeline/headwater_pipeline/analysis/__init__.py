"""Every detector over events that are already there."""

from headwater_pipeline.analysis.analyzer import Analysis, Analyzer, analyze

__all__ = ["Analysis", "Analyzer", "analyze"]
