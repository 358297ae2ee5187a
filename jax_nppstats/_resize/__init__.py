"""Scaling by separable filters, with exact coordinates."""
