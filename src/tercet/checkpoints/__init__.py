"""Finding and describing a published model."""
