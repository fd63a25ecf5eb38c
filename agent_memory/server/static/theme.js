// Runs before the first paint, so that a chosen theme never flashes the other.
const root = document.documentElement;
root.classList.add("has-script");
if (localStorage.theme) root.dataset.theme = localStorage.theme;

addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (chosen === system) {
    delete root.dataset.theme;
    localStorage.removeItem("theme");
  } else {
    root.dataset.theme = localStorage.theme = chosen;
  }
});
