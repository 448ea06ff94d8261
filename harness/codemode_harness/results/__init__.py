"""From a run's log to its figures and its advice."""
