"""Generated words, lines and pages of text."""
