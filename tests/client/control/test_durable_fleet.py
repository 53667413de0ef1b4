import pytest

from tests.client.durable_fleet import check_fleet


@pytest.mark.process
def test_200_approvals_survive_killed_replicas_and_a_killed_hub(start_hub, tmp_path):
    check_fleet(start_hub, "tests.client.durable_replica", tmp_path)
