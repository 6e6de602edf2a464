"""Searchable PDFs: the original pages, with invisible text."""
