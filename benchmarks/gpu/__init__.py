"""Every CUDA test and timing, on simulated data. docs/gpu.md gives the method."""
