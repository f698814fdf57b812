"""Machine code from Python: SIMD numbers, loops, special functions and one disk cache."""
