"""Structural similarity, at one scale and at several."""
