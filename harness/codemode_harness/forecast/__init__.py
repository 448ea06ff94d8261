"""`compare --estimate`: what a run is likely to spend, before any of it is spent."""
