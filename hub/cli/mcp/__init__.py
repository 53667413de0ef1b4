"""The MCP server behind `livehub mcp`. It needs the `mcp` extra."""
