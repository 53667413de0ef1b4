from tests.cluster.fixtures import nats, nats_program, newest_nats_program, own_nats, stream  # noqa: F401
