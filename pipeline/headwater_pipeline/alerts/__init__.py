"""Paging: from findings to Alertmanager, a chat webhook and a heartbeat URL."""
