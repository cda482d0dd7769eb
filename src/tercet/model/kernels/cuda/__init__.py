"""Fused Triton kernels for NVIDIA's GPUs. Only `fusing.py` may be imported where Triton is missing."""
