"""What comes in: reads frames and dialects, applies the limits, and masks credentials."""
