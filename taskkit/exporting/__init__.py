"""`taskkit export`: converting a network to a graph, and verifying the result."""
