"""The MCP server of `mcp`: tools over services/, for other assistants."""
