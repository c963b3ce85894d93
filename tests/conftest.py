import os

import pytest
from hypothesis import HealthCheck, settings

import acl
from support import using_tier

pytest_plugins = ["support.results"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("ACL_TEST_EXAMPLES", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# ACL_TEST_TIERS may name a tier that the CPU lacks, for a build that emulates it.
CHOSEN = os.environ.get("ACL_TEST_TIERS") or os.environ.get("ACL_ISA")
TIERS = CHOSEN.lower().split(",") if CHOSEN else acl.cpu_info().available


@pytest.fixture(scope="module", params=TIERS)
def tier(request):
    """Runs a test once per tier."""
    with using_tier(request.param):
        yield request.param
