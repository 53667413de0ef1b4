import os

from tests.client.support import NO_TELEMETRY, client, shared_hub, view  # noqa: F401

os.environ.update(NO_TELEMETRY)
