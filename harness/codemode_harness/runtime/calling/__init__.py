"""A model's calls and code on their way to the gate. Users ship it, so it needs no suite or model."""
