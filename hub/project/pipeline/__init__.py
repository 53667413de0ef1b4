"""Takes records through the log and the fold to history."""
