"""The names that an earlier release wrote into pickles, which may wait in a task queue through an upgrade."""

from headwater.tracing.propagation import _rebind, attach, bind, context

__all__ = ["_rebind", "attach", "bind", "context"]
