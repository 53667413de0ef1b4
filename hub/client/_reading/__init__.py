"""What a service follows and commands agents with: `Reader` and `Operator`."""
