"""Makes the tests import the package from `build/`, or from the build folder in SARD_BUILD."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from scripts import telemetry

telemetry.turn_off()

BUILD = Path(os.environ.get("SARD_BUILD", Path(__file__).parents[1] / "build")).resolve()
sys.path.insert(0, str(BUILD / "python"))

# Property tests are seeded, and never depend on how fast the machine is.
settings.register_profile(
    "sard",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("sard")


@pytest.fixture(scope="module")
def seeded():
    """Random operators without a seed draw the same numbers on every run of the module."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sard._process._seed", 0)
        yield


def pytest_runtest_setup(item):
    if os.name == "nt" and item.get_closest_marker("posix"):
        pytest.skip("it needs what only POSIX has")
