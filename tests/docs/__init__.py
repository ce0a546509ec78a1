"""Runs the manual."""
