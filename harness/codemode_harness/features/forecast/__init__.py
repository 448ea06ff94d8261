"""`compare --estimate`: a run's likely tokens and money. No model is contacted."""
