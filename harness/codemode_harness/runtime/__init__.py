"""What ships with an agent: the typed API, the gate, and the answering of calls. It needs no suite."""
