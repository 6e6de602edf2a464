"""EAST: text detection in which each pixel of a word proposes its quad (Zhou et al., 2017)."""

STRIDE = 4
"""Cell (row, column) of EAST's maps stands for the input's point (column, row) x STRIDE. Its
geometry is that point minus each corner: x then y, clockwise from the top left."""
