"""What is asked: suites, their tools and tasks, and the scorer."""
