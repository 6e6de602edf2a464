"""The built-in tasks. They load through entry points, like those of any other package."""
