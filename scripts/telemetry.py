"""Stops the other projects that the tests and benchmarks run from sending telemetry."""

import os

SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "CI": "true",  # OpenVINO has no variable of its own, but sends nothing from a CI job.
}


def turn_off() -> None:
    """Call this before any of those projects is imported. Child processes inherit it."""
    os.environ.update(SWITCHES)
