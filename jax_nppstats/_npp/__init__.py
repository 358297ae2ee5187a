"""All that knows NPP: its symbols, its limits and its faults."""
