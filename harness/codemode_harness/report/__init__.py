"""A run's log, in the forms that people read."""
