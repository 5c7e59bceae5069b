"""MCP's streamable HTTP, around the SDK's handling of each request.

The SDK's own transport passes a request through several tasks and streams, which costs more than all the defenses do.
Here a request is served in the task that received it.
"""
