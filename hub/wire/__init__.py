"""The shapes that cross the network."""
