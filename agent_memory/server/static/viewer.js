// Keys, and forms that refresh their results in place. Every page also works without this.
const PAUSE_IN_TYPING_MS = 120;

const isTyping = (element) => element.matches("input, textarea, select");

function moveBy(steps) {
  const stops = [...document.querySelectorAll("[data-stop]")].filter((each) => each.checkVisibility());
  const current = stops.indexOf(document.activeElement.closest("[data-stop]"));
  const firstInView = stops.findIndex((each) => each.getBoundingClientRect().top >= 0);
  const next = current < 0 ? stops.at(firstInView) : stops[current + steps];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.offsetHeight > innerHeight ? "start" : "nearest" });
  return next;
}

function focusSearch() {
  const box = document.querySelector("input[type=search]");
  if (!box) return location.assign("/search");
  if (!box.checkVisibility()) box.closest("[popover]").showPopover();
  box.focus();
  box.select();
}

function toggleFolds() {
  const folds = [...document.querySelectorAll("main details:not(.menu details)")];
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
}

const KEYS = {
  "/": focusSearch,
  "?": () => document.getElementById("keys").togglePopover(),
  j: () => moveBy(1),
  k: () => moveBy(-1),
  o: toggleFolds,
  "[": () => document.querySelector("a[rel=prev]")?.click(),
  "]": () => document.querySelector("a[rel=next]")?.click(),
};

function actionOf({ key, target, ctrlKey, metaKey, altKey }, previousKey) {
  if ((ctrlKey || metaKey) && key === "Enter" && target.matches("textarea")) {
    return () => target.form.requestSubmit();
  }
  if (ctrlKey || metaKey || altKey) return null;
  if (key === "ArrowDown" && target.matches("[data-refreshes] [type=search], .row")) return KEYS.j;
  if (key === "ArrowUp" && target.matches(".row")) return () => moveBy(-1) ?? focusSearch();
  if (isTyping(target)) return key === "Escape" ? () => target.blur() : null;
  const place = previousKey === "g" && document.querySelector(`[data-go="${CSS.escape(key)}"]`);
  return place ? () => place.click() : KEYS[key];
}

let previousKey;
addEventListener("keydown", (event) => {
  const action = event.isComposing ? null : actionOf(event, previousKey);
  previousKey = isTyping(event.target) ? null : event.key;
  if (!action) return;
  event.preventDefault();
  action();
});

for (const form of document.querySelectorAll("form[data-refreshes]")) {
  const id = form.dataset.refreshes;
  let pause, asking;

  async function refresh() {
    asking?.abort(); // an answer to older text must not land after this one's
    const { signal } = (asking = new AbortController());
    const url = new URL(form.action);
    // A date is not valid while it is being typed: its year goes through 0002, 0020 and 0202.
    const isGiven = ([name, value]) => value && form.elements[name].validity.valid;
    url.search = new URLSearchParams([...new FormData(form)].filter(isGiven));
    document.getElementById(id).ariaBusy = "true";
    try {
      const answer = await fetch(url, { signal, headers: { Accept: "text/html" } });
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      if (!page.getElementById(id)) return location.assign(url); // which says what is wrong
      document.getElementById(id).replaceWith(page.getElementById(id));
      document.title = page.title;
      history.replaceState(null, "", url);
    } catch {
      if (!signal.aborted) location.assign(url);
    }
  }

  form.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(refresh, PAUSE_IN_TYPING_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    clearTimeout(pause);
    refresh();
  });
}
