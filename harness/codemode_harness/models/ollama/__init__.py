"""`ollama/`: a model on an ollama server, through its native API."""
