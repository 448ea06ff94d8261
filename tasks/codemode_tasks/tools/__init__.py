"""Where tools come from and how they are run."""
