"""The fuzzers: `make fuzz`. See docs/reliability.md."""
