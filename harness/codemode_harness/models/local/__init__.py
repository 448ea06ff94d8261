"""`local/`: a model on llama.cpp, with no server to install."""
