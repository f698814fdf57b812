"""Working coordinates, the compiled log density, warm-up and diagnostics."""
