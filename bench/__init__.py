"""Sard beside other runtimes. `make bench` runs this package; see docs/performance.md."""

from scripts import telemetry

telemetry.turn_off()
