"""Working out what a `--data` folder holds: its files, their pairs, their splits and format."""
