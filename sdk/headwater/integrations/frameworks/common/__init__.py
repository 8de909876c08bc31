"""What the hooks of all frameworks are built from."""
