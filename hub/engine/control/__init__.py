"""Commands to runs, and the waits that they answer."""
