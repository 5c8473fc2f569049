// The tool's side: an MCP server that writes each refund to a file. Usage: node shop.mjs FILE
import { appendFileSync } from "node:fs";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "shop", version: "1" }, { capabilities: { tools: {} } });
const properties = { order: { type: "string" }, cents: { type: "integer" } };

server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: [{ name: "refund", inputSchema: { type: "object", properties, required: ["order", "cents"] } }],
}));
server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
  appendFileSync(process.argv[2], `${params.arguments?.order}\n`);
  return { content: [{ type: "text", text: "Refunded." }] };
});
await server.connect(new StdioServerTransport());
