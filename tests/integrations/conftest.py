import os

from tests.client.support import NO_TELEMETRY, client, shared_hub, view  # noqa: F401
from tests.integrations.vendors import vendor, vendor_server  # noqa: F401

os.environ.update(NO_TELEMETRY)
