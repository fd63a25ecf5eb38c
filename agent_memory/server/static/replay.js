// A session's page: fills large folds, copies links, and brings a search's words into view.

const NEARBY_PX = 100;

const turns = document.getElementById("turns");
const tools = document.getElementById("session-tools");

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

async function copyLink(event) {
  const link = event.target.closest(".permalink");
  if (!link || !navigator.clipboard || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await navigator.clipboard.writeText(link.href).catch(() => location.assign(link.href));
  link.classList.add("copied");
  setTimeout(() => link.classList.remove("copied"), 1500);
}

// Of the marks in the turn that was asked for, the one with the most different words just after it.
function bestMark() {
  const marks = [...turns.querySelectorAll(".focus mark")].map((element) => ({
    element,
    word: element.textContent.toLowerCase(),
    top: element.getBoundingClientRect().top,
  }));
  const scores = marks.map(({ top }, place) => {
    const near = marks.slice(place, place + 20).filter((other) => other.top - top < NEARBY_PX);
    return [...new Set(near.map(({ word }) => word))].join("").length;
  });
  return marks[scores.indexOf(Math.max(...scores))]?.element;
}

function scrollToStart() {
  if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") return;
  bestMark()?.scrollIntoView({ block: "center" });
  if (turns.hasAttribute("data-active") && !location.search && !location.hash) {
    document.getElementById("end").scrollIntoView({ block: "nearest" });
  }
}

turns.addEventListener("toggle", fill, true);
turns.addEventListener("click", copyLink);
tools.addEventListener("click", ({ target }) => target.closest("a") && tools.togglePopover(false));
// Until the page has loaded, the browser scrolls to the turn in the address, undoing any other scroll.
addEventListener("load", () => setTimeout(scrollToStart));
new IntersectionObserver(([top]) => {
  document.getElementById("title-bar")?.classList.toggle("shown", !top.isIntersecting);
}).observe(document.getElementById("top"));
