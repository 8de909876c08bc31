"""The one query layer, shared by the API, pages, commands and MCP."""
