"""Every stage in one process."""
