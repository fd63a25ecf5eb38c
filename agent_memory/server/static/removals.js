// Reloads the page when something has been forgotten, since the page may be showing it.
const POLL_MS = 5000;
const RELOAD = 205;

let isPosting = false; // a reload would cut off the reply, such as that of Forget itself
addEventListener("submit", ({ target }) => (isPosting ||= target.method === "post"));

async function reloadIfStale() {
  if (document.hidden) return;
  const answer = await fetch(document.querySelector("main").dataset.removals).catch(() => null);
  if (answer?.status === RELOAD && !isPosting) location.reload();
}

// A session and the list of sessions keep themselves up to date, and an editor holds typed text.
if (!document.querySelector("[data-follow], form[data-draft]")) {
  setInterval(reloadIfStale, POLL_MS);
  document.addEventListener("visibilitychange", reloadIfStale);
}
