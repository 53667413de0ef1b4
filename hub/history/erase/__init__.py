"""Removes deleted and expired runs, and every trace of them in the file."""
