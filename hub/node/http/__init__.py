"""What all routes share: the route table, bodies, sockets and connection limits."""
