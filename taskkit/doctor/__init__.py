"""`taskkit doctor`: what is installed, what is in force, and whether a step comes out right."""
