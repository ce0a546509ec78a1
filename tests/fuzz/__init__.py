"""The fuzzers: `make fuzz`. See docs/development.md."""

from scripts import telemetry

telemetry.turn_off()
