"""What the image tasks share, and plugins may use: decoding, label readers, networks, drawing.

A sample starts as `{"image": a Path, encoded bytes or a BGR array, "label": the raw label,
"meta": {"source": "train.txt:12"}}`. Import from the modules; this package loads none of them.
"""
