"""Nearest and bilinear scaling, with exact coordinates."""
