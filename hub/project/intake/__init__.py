"""Takes producers' frames into the pipeline, and answers them."""
