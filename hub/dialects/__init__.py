"""Other formats, translated to native events at the edge."""
