"""From a user's table to packed token batches."""
