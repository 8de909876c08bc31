"""The error that a command or a tool shows to its user."""


class CommandError(Exception):
    """The command could not run. The message goes to standard error, and the exit code is 2."""
