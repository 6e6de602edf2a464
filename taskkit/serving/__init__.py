"""`taskkit serve`: a model or a plugin's service, over HTTP."""
