// Keeps the list of sessions up to date while it is open.
const POLL_MS = 3000;

function update(page) {
  const filters = document.querySelector("form.filters");
  if (!filters !== !page.querySelector("form.filters")) return location.reload(); // the first or last session
  const focused = document.activeElement;
  document.getElementById("found").replaceWith(page.getElementById("found"));
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  for (const fresh of page.querySelectorAll("form.filters select")) {
    const shown = filters.elements[fresh.name];
    if (shown !== focused && shown.value === fresh.value) shown.replaceWith(fresh);
  }
}

async function poll() {
  const list = document.getElementById("found");
  const answer = await fetch(list.dataset.follow);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  // The answer has no list if nothing has changed, and this list is gone if the filters have.
  if (page.getElementById("found") && list.isConnected) update(page);
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await poll().catch(() => {}); // the next poll tries again
}
