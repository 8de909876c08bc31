"""The rules file: agent-pulse's format, plus a section of thresholds for each other detector."""

from headwater_schemas.rules.document import Rules, RulesError, parse_rules

__all__ = ["Rules", "RulesError", "parse_rules"]
