"""Modes in which another program stands between the model and the gate."""
