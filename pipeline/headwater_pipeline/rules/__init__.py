"""The rules file: reading it, following its changes, and suggesting one."""
