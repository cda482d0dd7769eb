"""Where the rows lie in what other tools export. Plain Python values go in, and records come out."""
