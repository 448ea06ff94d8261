"""`--agent NAME=COMMAND`: another program as an arm, with its model and its tools from us."""
