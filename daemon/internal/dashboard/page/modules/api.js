// Calls the daemon. The session is in the storage of this origin, which includes the port, so all its tabs share it.

export const hasSession = () => Boolean(localStorage.getItem("session"));

export async function call(method, path, body, token = localStorage.getItem("session")) {
  const response = await fetch(`dashboard/${path}`, {
    method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${token}` },
    signal: method === "GET" ? AbortSignal.timeout(15_000) : null,
  }).catch(() => Promise.reject(new Error("gaiad is not answering")));
  const reply = await response.json();
  if (response.ok) return reply;
  // The end of a child's log is for the Log pane.
  throw Object.assign(new Error(reply.log_path ? reply.cause : reply.detail), { status: response.status });
}

export async function signInWith(link) {
  localStorage.setItem("session", (await call("POST", "session", undefined, link)).session);
}
