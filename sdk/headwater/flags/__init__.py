"""What can be noticed in a model's answer, a tool's result or a user's message, by cheap rules and no model.

The SDK and the OTLP route both use these, where the text is, so that only a word travels.
"""

from headwater.flags.answers import answer_flags
from headwater.flags.results import result_flags, stated_failure
from headwater.flags.users import user_flags

__all__ = ["answer_flags", "result_flags", "stated_failure", "user_flags"]
