"""What every other part stands on: settings, safety, the life of the process, and the current position."""
