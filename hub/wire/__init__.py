"""The shapes that cross the network, and the code that reads and cleans them."""
