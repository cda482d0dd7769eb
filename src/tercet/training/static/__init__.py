"""Teaching a static student, which has no transformer, and making a run of it."""
