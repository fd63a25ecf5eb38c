// Fills large folds when they are opened, and follows a session while it goes on.
const ACTIVE_POLL_MS = 1000;
const ENDED_POLL_MS = 5000; // a session can be resumed
const NEAR_THE_END_PX = 120;
const WHY_LOST = {
  401: "You are signed out, so this page no longer updates. Reload it to sign in.",
  404: "This session has been forgotten.",
};

const turns = document.getElementById("turns");
const lost = document.getElementById("lost");
const served = new WeakMap(); // each element's HTML as it came, before anything was opened
for (const element of document.querySelectorAll("#turns > *, [data-live]")) {
  served.set(element, element.outerHTML);
}

async function fill({ target: fold }) {
  const inside = fold.open && fold.querySelector(":scope > [data-from]");
  if (!inside) return;
  inside.ariaBusy = "true";
  const answer = await fetch(inside.dataset.from).catch(() => null);
  inside.ariaBusy = null;
  if (!answer?.ok) return; // its link stays, and leads to a page that says why
  inside.innerHTML = await answer.text();
  delete inside.dataset.from;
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

function update(page) {
  const end = document.getElementById("end").getBoundingClientRect();
  const wasAtTheEnd = end.top < innerHeight + NEAR_THE_END_PX && end.bottom > 0;
  const fresh = page.getElementById("turns");
  const wanted = [...fresh.children].map(keptOrReplaced);
  for (const shown of [...turns.children]) if (!wanted.includes(shown)) shown.remove();
  wanted.forEach((turn, place) => {
    if (turns.children[place] !== turn) turns.insertBefore(turn, turns.children[place] ?? null);
  });
  for (const part of page.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (keptOrReplaced(part) !== shown) shown.replaceWith(part);
  }
  turns.dataset.follow = fresh.dataset.follow;
  turns.toggleAttribute("data-active", fresh.hasAttribute("data-active"));
  document.title = page.title;
  if (wasAtTheEnd) document.getElementById("end").scrollIntoView({ block: "nearest" });
}

async function poll() {
  try {
    const answer = await fetch(turns.dataset.follow);
    if (answer.status === 200) update(new DOMParser().parseFromString(await answer.text(), "text/html"));
    return answer.status;
  } catch {
    return 0;
  }
}

async function follow() {
  for (let status; !(status in WHY_LOST); ) {
    const pause = turns.hasAttribute("data-active") ? ACTIVE_POLL_MS : ENDED_POLL_MS;
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    status = await poll();
    lost.hidden = status === 200 || status === 204;
    lost.textContent = WHY_LOST[status] ?? "The server does not answer. Still trying.";
    document.getElementById("end").hidden = !lost.hidden;
    if (status === 404) turns.replaceChildren();
  }
}

async function copyLink(event) {
  const link = event.target.closest(".permalink");
  if (!link || !navigator.clipboard || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await navigator.clipboard.writeText(link.href).catch(() => location.assign(link.href));
  link.classList.add("copied");
  setTimeout(() => link.classList.remove("copied"), 1500);
}

turns.addEventListener("toggle", fill, true);
turns.addEventListener("click", copyLink);
turns.querySelector(".focus mark")?.scrollIntoView({ block: "center" });
const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isNewVisit && turns.hasAttribute("data-active") && !location.search && !location.hash) {
  document.getElementById("end").scrollIntoView({ block: "nearest" });
}
if (turns.dataset.follow) follow();
