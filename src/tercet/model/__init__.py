"""The packed encoder, pooling and heads."""
