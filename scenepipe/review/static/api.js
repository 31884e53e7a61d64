// Talks to the server.

export class Unreachable extends Error {}

/** A GET, or with a body a POST. A refusal becomes an Error with the server's sentence. */
export async function ask(route, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  let response, answer;
  try {
    response = await fetch(`/api/${route}`, options);
    answer = await response.json();
  } catch {
    throw new Unreachable();
  }
  if (response.status === 503) throw new Unreachable(); // It is starting again.
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
