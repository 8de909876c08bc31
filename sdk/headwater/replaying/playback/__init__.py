"""Answer calls from the decisions of a recording."""
