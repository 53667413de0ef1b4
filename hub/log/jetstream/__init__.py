"""What a cluster keeps on NATS JetStream. Importing it needs the `cluster` extra."""

from hub.log.jetstream.bucket import Bucket
from hub.log.jetstream.channels import Channel, Channels
from hub.log.jetstream.connection import Broker, Connection
from hub.log.jetstream.lease import Lease
from hub.log.jetstream.log import NO_STREAM, JetStreamLog
from hub.log.jetstream.snapshots import Snapshot
from hub.log.jetstream.stream import StreamPlan

__all__ = [
    "NO_STREAM",
    "Broker",
    "Bucket",
    "Channel",
    "Channels",
    "Connection",
    "JetStreamLog",
    "Lease",
    "Snapshot",
    "StreamPlan",
]
