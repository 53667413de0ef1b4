"""Which hosts are local, and which proxy leads to an address."""
