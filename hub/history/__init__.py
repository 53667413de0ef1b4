"""What happened, on SQLite: a projection of the log that can be searched."""
