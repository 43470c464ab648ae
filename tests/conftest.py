import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds floes/, floe_scenes/, modis/ and powerline/."""
    if "ICEDET_DATA" not in os.environ:
        pytest.skip("ICEDET_DATA is not set")
    return Path(os.environ["ICEDET_DATA"])
