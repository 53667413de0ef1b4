"""Makes a run obey commands: finds the code that is in it, and holds or interrupts that."""
