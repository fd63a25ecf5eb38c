// Keeps a session's page up to date: while the session goes on, and if it is forgotten.
const ACTIVE_POLL_MS = 1000;
const ENDED_POLL_MS = 5000; // a session can be resumed
const NEAR_THE_END_PX = 120;
const SIGNED_OUT = "You are signed out, so this page no longer updates. Reload it to sign in.";

const turns = document.getElementById("turns");
const lost = document.getElementById("lost");
const more = document.getElementById("more");
const served = new WeakMap(); // each element's HTML as it came, before anything was opened
for (const element of document.querySelectorAll("#turns > *, [data-live]")) {
  served.set(element, element.outerHTML);
}

const parse = async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html");
const isLastPage = (page) => !page.querySelector("#end [rel=next]");

function isAtTheEnd() {
  const end = document.getElementById("end").getBoundingClientRect();
  return isLastPage(document) && end.top < innerHeight + NEAR_THE_END_PX && end.bottom > 0;
}

// The element that is shown already if it has not changed, so that a selection in it survives.
function keptOrReplaced(fresh) {
  const shown = document.getElementById(fresh.id);
  if (served.get(shown) === fresh.outerHTML) return shown;
  served.set(fresh, fresh.outerHTML);
  for (const fold of [fresh, ...fresh.querySelectorAll("details")]) {
    if (document.getElementById(fold.id)?.open) fold.open = true;
  }
  return fresh;
}

function replaceTurns(fresh) {
  const wanted = [...fresh.children].map(keptOrReplaced);
  for (const shown of [...turns.children]) if (!wanted.includes(shown)) shown.remove();
  wanted.forEach((turn, place) => {
    if (turns.children[place] !== turn) turns.insertBefore(turn, turns.children[place] ?? null);
  });
  Object.assign(turns.dataset, fresh.dataset);
  turns.toggleAttribute("data-active", fresh.hasAttribute("data-active"));
}

function update(page) {
  const wasAtTheEnd = isAtTheEnd();
  const fresh = page.getElementById("turns");
  const hasGrown = Number(fresh.dataset.length) > Number(turns.dataset.length);
  const focused = document.activeElement;
  const focusedTurn = focused.closest("#turns [id]");
  replaceTurns(fresh);
  for (const part of page.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (keptOrReplaced(part) !== shown) shown.replaceWith(part);
  }
  document.title = page.title;
  if (focusedTurn && !focused.isConnected) {
    const turn = document.getElementById(focusedTurn.id);
    (turn?.querySelector(":scope > summary") ?? turn)?.focus({ preventScroll: true });
  }
  if (wasAtTheEnd) document.getElementById("end").scrollIntoView({ block: "nearest" });
  else if (hasGrown) more.hidden = false;
}

function clear() {
  document.querySelector("main").replaceChildren(document.getElementById("forgotten").content);
  document.title = "Forgotten · Agent Memory";
  history.replaceState(null, "", location.pathname); // the address may hold a search's words
}

async function poll() {
  try {
    const answer = await fetch(turns.dataset.follow);
    if (answer.status !== 200) return answer.status;
    const page = await parse(answer);
    // A page that is full starts again from the latest turns, but only for a reader who is at its end.
    update(isAtTheEnd() && !isLastPage(page) ? await parse(await fetch(more.href)) : page);
    return answer.status;
  } catch {
    return 0;
  }
}

// Until it is time to poll, or the tab is shown or hidden.
function pause() {
  const isLive = turns.hasAttribute("data-active") && isLastPage(document);
  return new Promise((resolve) => {
    setTimeout(resolve, isLive ? ACTIVE_POLL_MS : ENDED_POLL_MS);
    document.onvisibilitychange = resolve;
  });
}

async function follow() {
  for (let status; status !== 401; ) {
    await pause();
    if (document.hidden) continue;
    status = await poll();
    if (status === 404) return clear();
    lost.hidden = status === 200 || status === 204;
    lost.textContent = status === 401 ? SIGNED_OUT : "The server does not answer. Still trying.";
    document.querySelector("#end .ending")?.toggleAttribute("hidden", !lost.hidden);
  }
}

more.addEventListener("click", (event) => {
  if (!isLastPage(document)) return;
  event.preventDefault();
  document.getElementById("end").scrollIntoView({ block: "nearest" });
  more.hidden = true;
});
addEventListener("scroll", () => {
  if (!more.hidden && isAtTheEnd()) more.hidden = true;
});
follow();
