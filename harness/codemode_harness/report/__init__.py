"""A run's summary, in the forms that people read."""
