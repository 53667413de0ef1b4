"""A node among others: who holds each project, and the way there. It needs the `cluster` extra."""
