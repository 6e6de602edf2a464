"""PP-OCR's recognisers since v4: CTC on an SVTR neck, guided in training by an NRTR decoder."""
