"""An MCP server with a tool that fails."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")


@server.tool()
def count_stock(item: str) -> str:
    if item != "rope":
        raise LookupError("private words")
    return "3"


server.run()
