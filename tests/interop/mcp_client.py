"""Calls tools with the official MCP SDK. Reads a job as JSON, and prints what came of it."""

import asyncio
import json
import sys

import httpx2
import jsonschema
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url, token, calls):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        for schema in schemas.values():
            jsonschema.Draft202012Validator.check_schema(schema)
        results = []
        for name, arguments in calls:
            result = await client.call_tool(name, arguments)
            results.append(
                {
                    "fits": jsonschema.Draft202012Validator(schemas[name]).is_valid(arguments),
                    "refused": result.is_error,
                    "content": [getattr(block, "text", block.type) for block in result.content],
                }
            )
    json.dump({"tools": list(schemas), "results": results}, sys.stdout)


asyncio.run(main(**json.load(sys.stdin)))
