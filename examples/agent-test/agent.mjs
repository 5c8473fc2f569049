// The agent under test. A real one would ask a model which call to make; what it does with the answer is the same.

/** @typedef {import("@modelcontextprotocol/sdk/client/index.js").Client} Client */

/**
 * Refunds an order, and says what to tell the customer.
 * @param {Client} client
 * @param {string} order
 * @param {number} cents
 * @returns {Promise<"refunded" | "refunded before" | "passed to a person">}
 */
export async function refund(client, order, cents) {
  const result = await client.callTool({ name: "refund", arguments: { order, cents } });
  if (!result.isError) return "refunded";
  const error = /** @type {{ code: string } | undefined} */ (result._meta?.["io.zkmcp/authorization-error"]);
  if (error?.code === "NULLIFIER_ALREADY_USED") return "refunded before";
  if (error?.code === "AUTHORIZATION_DENIED") return "passed to a person";
  throw new Error(`the refund failed: ${JSON.stringify(result.content)}`);
}
