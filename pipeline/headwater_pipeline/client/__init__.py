"""The client of `serve`'s routes, shared by the commands and MCP."""
