"""Hooks for agent frameworks."""

# A framework's module, and the function of ours ("module:function") that is called with it once it has been
# imported. Our module is loaded only then, so it may import the framework.
HOOKS: dict[str, str] = {}
