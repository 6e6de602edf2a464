"""Backbones that several image tasks share."""
