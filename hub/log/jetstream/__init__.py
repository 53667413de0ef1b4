"""The log of a cluster, on NATS JetStream. Importing it needs the `cluster` extra."""

from hub.log.jetstream.connection import Broker
from hub.log.jetstream.lease import Lease
from hub.log.jetstream.log import JetStreamLog, Rejoin
from hub.log.jetstream.stream import StreamPlan

__all__ = ["Broker", "JetStreamLog", "Lease", "Rejoin", "StreamPlan"]
