"""Producers: their batches, their connections and what their tokens allow."""
