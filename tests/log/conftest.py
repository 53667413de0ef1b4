from tests.cluster.fixtures import nats, nats_program, own_nats, stream  # noqa: F401
