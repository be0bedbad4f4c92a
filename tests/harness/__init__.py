"""What the whole-program tests and the benchmark share."""
