"""OpenTelemetry's conventions for AI spans, shared by the hub and the client."""
