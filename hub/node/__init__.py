"""The process: its port, who may use it, and its routes."""
