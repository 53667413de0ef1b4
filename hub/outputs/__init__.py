"""What goes out: to viewers, subscribers, targets, a tracing backend and Prometheus."""
