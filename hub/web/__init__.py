"""Routes, access and pages: a thin layer over the service."""
