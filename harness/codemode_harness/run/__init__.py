"""Many episodes, from the settings to the end of the log."""
