"""What the `openai` and `anthropic` integrations share. Both SDKs come from one generator."""
