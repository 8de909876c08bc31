"""The geometry of charts, graphs and timelines, which the templates draw."""
