"""What the templates draw: the geometry of charts, graphs and timelines, and figures in words."""
