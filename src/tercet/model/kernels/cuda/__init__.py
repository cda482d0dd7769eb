"""Fused Triton kernels for NVIDIA's GPUs. Only `fusing.py` may be imported where Triton is missing."""

# Every launch passes this. The kernels were tuned and checked with a multiply and an add fused, whatever the default.
LAUNCH = {"enable_fp_fusion": True}
