"""PP-OCRv4 and PP-OCRv5 mobile: CTC on an SVTR neck, guided in training by an NRTR decoder."""
