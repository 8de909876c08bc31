"""From findings to incidents: one for each cause, however many findings it has."""

from headwater_processors.incidents.processor import IncidentProcessor

__all__ = ["IncidentProcessor"]
