"""Methods that plug into the loop, one a file."""
