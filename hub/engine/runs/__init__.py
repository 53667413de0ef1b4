"""A run's life: how it is found, started, ended, reopened and deleted."""
