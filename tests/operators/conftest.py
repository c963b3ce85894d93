import pytest


@pytest.fixture(scope="module", autouse=True)
def on_every_tier(tier):
    """Every operator test runs once per tier."""
