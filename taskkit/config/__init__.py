"""Reading, layering and validating configs."""
