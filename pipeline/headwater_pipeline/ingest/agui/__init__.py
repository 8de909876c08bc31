"""AG-UI, the event stream between an agent and its user interface, as Headwater's live events."""
