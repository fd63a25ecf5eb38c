// Sends each form once, and keeps unsaved text in the tab. Every form also works without this.
const RESEND_AFTER_MS = 10_000; // in case the person stopped the page from loading

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), RESEND_AFTER_MS);
});
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[method=post]")) form.ariaBusy = null;
});

// A draft is not redacted, so it lasts only as long as its tab, and signing out removes it.
// Its key is the member's name, if there is one, and then the address of its editor.
const SENT = "sent draft";
document.querySelector("form[action='/sign-out']")?.addEventListener("submit", () => sessionStorage.clear());

const isSaved = location.hash === "#saved";
if (isSaved) history.replaceState(null, "", location.pathname + location.search);
// A refused form has the text again, and makes a new draft of it.
if (isSaved || document.querySelector("[data-refused]")) sessionStorage.removeItem(sessionStorage.getItem(SENT));
sessionStorage.removeItem(SENT);

for (const notice of document.querySelectorAll("[data-if-draft]")) {
  notice.hidden = !sessionStorage.getItem(notice.dataset.ifDraft);
}

// The draft of a form on this page stays, since its text can still be saved as a new memory.
async function dropDraftsOfForgottenMemories() {
  if (document.hidden) return;
  const shown = document.querySelector("form[data-draft]")?.dataset.draft;
  for (const key of Object.keys(sessionStorage)) {
    const editor = key.match(/\/memory\/\w+\/edit[^/]*$/)?.[0];
    if (!editor || key === shown) continue;
    const answer = await fetch(editor, { method: "HEAD" }).catch(() => null);
    if (answer?.status === 404) sessionStorage.removeItem(key);
  }
}

function keepDraft(form) {
  const key = form.dataset.draft;
  form.autocomplete = "off"; // or Back would fill in a text that has been saved or discarded
  // With the version that it began from, so that a change made since then is still noticed.
  const fields = [...form.elements].filter(({ name }) => name && !["csrf", "form_id"].includes(name));
  const values = () => JSON.stringify(Object.fromEntries(fields.map(({ name, value }) => [name, value])));
  const stored = "refused" in form.dataset ? null : values();
  let isLeavingSafely = false;

  function remember() {
    isLeavingSafely = false;
    if (values() === stored) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, values());
  }

  const draft = JSON.parse(sessionStorage.getItem(key));
  if (stored && draft) for (const field of fields) field.value = draft[field.name] ?? field.value;
  remember();

  form.addEventListener("input", remember);
  form.addEventListener("submit", () => {
    sessionStorage.setItem(SENT, key);
    isLeavingSafely = true;
  });
  addEventListener("click", ({ target }) => {
    const link = target.closest("a");
    if (link?.matches("[data-discards]")) sessionStorage.removeItem(key);
    isLeavingSafely ||= link?.origin === location.origin;
  });
  addEventListener("beforeunload", (event) => {
    if (!isLeavingSafely && sessionStorage.getItem(key)) event.preventDefault(); // the tab may be closing
  });
}

document.querySelectorAll("form[data-draft]").forEach(keepDraft);
dropDraftsOfForgottenMemories();
addEventListener("visibilitychange", dropDraftsOfForgottenMemories);
