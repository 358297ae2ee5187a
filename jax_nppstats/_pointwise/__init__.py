"""Metrics that treat each pixel alone: formulas over statistics that a backend supplies."""
