// A session's page: fills large folds, copies links, and brings what a search found into view.

const NEARBY_PX = 100;
const WORD = /[\p{L}\p{N}]+/gu;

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

// Each word that an element shows, with its place in its text node.
function wordsIn(element) {
  const words = [];
  const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node; (node = nodes.nextNode()); ) {
    for (const { 0: text, index } of node.data.matchAll(WORD)) words.push({ text, node, index });
  }
  return words;
}

const pairsOf = (words) => words.slice(1).map((word, place) => `${words[place]} ${word}`);

// The range that shows the passage which a search matched, or null. Markdown is not shown as it is
// stored, so this looks for the stretch that starts like the passage and has most of its pairs of words.
function passageRange() {
  const prose = turns.querySelector(".focus .prose");
  const wanted = pairsOf(turns.dataset.passage.match(WORD) ?? []);
  if (!prose || !wanted.length) return null;
  const words = wordsIn(prose);
  const pairs = pairsOf(words.map(({ text }) => text));
  const isWanted = new Set(wanted);
  let best = { score: 0 };
  pairs.forEach((pair, first) => {
    if (!isWanted.has(pair)) return;
    const stretch = pairs.slice(first, first + wanted.length);
    const score = new Set(stretch.filter((each) => isWanted.has(each))).size - wanted.indexOf(pair) / 2;
    const last = first + stretch.findLastIndex((each) => isWanted.has(each)) + 1;
    if (score > best.score) best = { score, first, last };
  });
  if (!best.score) return null;
  const [first, last] = [words[best.first], words[best.last]];
  const range = new Range();
  range.setStart(first.node, first.index);
  range.setEnd(last.node, last.index + last.text.length);
  return range;
}

function showWhatWasFound() {
  const passage = passageRange();
  const mark = bestMark();
  if (!passage) return mark?.scrollIntoView({ block: "center" });
  scrollBy(0, passage.getBoundingClientRect().top - innerHeight / 3);
  if (!mark) CSS.highlights?.set("passage", new Highlight(passage));
}

function scrollToStart() {
  if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") return;
  showWhatWasFound();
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
