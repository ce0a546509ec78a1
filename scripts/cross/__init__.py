"""Builds Sard on Linux for Windows, macOS and musl, for the Makefile."""
