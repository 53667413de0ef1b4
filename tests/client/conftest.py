from tests.client.support import absent_url, client, shared_hub, stalled_url, view  # noqa: F401
