// Talks to the server. Addresses are relative, so that the page also works behind a path prefix.

/** It may work later. Without a message, the server is away. */
export class Unavailable extends Error {}

const [LOCKED, BAD_GATEWAY] = [423, 502];

/** A GET, or with a body a POST. A refusal becomes an Error with the server's sentence. */
export async function ask(route, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  let response, answer;
  try {
    response = await fetch(`api/${route}`, options);
    answer = await response.json();
  } catch {
    throw new Unavailable();
  }
  if (response.status >= BAD_GATEWAY) throw new Unavailable(); // It is starting again.
  if (response.status === LOCKED) throw new Unavailable(answer.error);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
