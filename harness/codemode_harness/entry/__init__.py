"""What the command and the library share. Only here are the features told apart."""
