"""Sends finished runs on to a tracing backend, as OTLP/HTTP in the GenAI conventions."""
