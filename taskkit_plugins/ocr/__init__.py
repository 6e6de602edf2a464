"""`taskkit ocr`: whole pages into text, by chaining stored models."""
