"""One module for each subcommand, or for a family of them."""
