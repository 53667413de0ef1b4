"""The API and the pages: a thin layer over a project."""
