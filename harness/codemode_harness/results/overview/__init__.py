"""The figures of a report's first screen. `figures.Overview` is the way in."""
