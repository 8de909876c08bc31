"""Liveness: what should have happened and did not. Continuously, or once for a log."""

from headwater_processors.liveness.evaluation import Evaluation, Evaluator, evaluate
from headwater_processors.liveness.processor import LivenessProcessor

__all__ = ["Evaluation", "Evaluator", "LivenessProcessor", "evaluate"]
