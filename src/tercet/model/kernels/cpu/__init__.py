"""Fused kernels for training on a CPU, compiled by Numba on first use and kept in its cache."""
