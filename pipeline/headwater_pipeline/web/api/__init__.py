"""The JSON routes. Each module here has a list `routes`, and is mounted by being here."""
