"""What runs a member: torch, or ONNX Runtime."""
