"""Error metrics that are formulas of counted means."""
