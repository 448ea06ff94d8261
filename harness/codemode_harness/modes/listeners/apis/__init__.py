"""The APIs in which an outside agent may ask the run's model."""
