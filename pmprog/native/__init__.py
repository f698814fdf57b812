"""What compiled log densities are built from: SIMD numbers, shared arrays and a disk cache."""
