"""List prices of models, looked up outside the fold."""
