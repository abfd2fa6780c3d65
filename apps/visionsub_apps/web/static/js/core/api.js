/** Requests to the server, and the banner that reports a lost connection. */

import { getElement } from "./dom.js";
import { formatSentence } from "./format.js";

/** @typedef {Record<string, string | number | boolean>} Query */
/** @typedef {{query?: Query, body?: unknown}} RequestOptions */

const SERVER_GONE =
  "The server is not running. Start “visionsub serve” again, and open the URL that it prints.";
const TOKEN_EXPIRED = "The server was restarted. Open the new URL that it printed in the terminal.";

/** An error whose message is meant for the user. */
export class UserError extends Error {}

/** An error that the connection banner reports already. */
export class ConnectionError extends UserError {}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function buildUrl(path, query) {
  const entries = Object.entries(query ?? {}).map(([key, value]) => [key, String(value)]);
  return `/api/${path}${query ? `?${new URLSearchParams(entries)}` : ""}`;
}

/**
 * Return a successful response, or throw a `UserError`.
 * @param {string} method
 * @param {string} path
 * @param {RequestOptions} [options]
 */
export async function sendRequest(method, path, { query, body } = {}) {
  const response = await fetch(buildUrl(path, query), {
    method,
    headers: { "Content-Type": "application/json" },
    body: body === undefined ? null : JSON.stringify(body),
  }).catch(() => null);
  const problem = response?.status === 401 ? TOKEN_EXPIRED : SERVER_GONE;
  const isConnected = response !== null && response.status !== 401;
  setBanner(isConnected ? "" : problem);
  if (!isConnected) throw new ConnectionError(problem);
  if (!response.ok) throw parseError(await response.text());
  return response;
}

/**
 * @template [Result=any] The caller declares it, with a type of types.js.
 * @param {string} method
 * @param {string} path
 * @param {RequestOptions} [options]
 * @returns {Promise<Result>}
 */
export async function fetchJson(method, path, options) {
  return (await sendRequest(method, path, options)).json();
}

/** @param {string} responseText */
export function parseError(responseText) {
  try {
    return new UserError(formatSentence(JSON.parse(responseText).detail));
  } catch {
    return new UserError("The server failed unexpectedly. Its terminal has the details.");
  }
}

/** @param {string} message */
function setBanner(message) {
  const banner = getElement(".connection-banner");
  if (banner.textContent !== message) banner.textContent = message;
  banner.hidden = !message;
}
