"use strict";
// Without this script the page still shows everything, one part after another.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Tabs. The choice is kept in the history entry, so that Back and reloading restore it.
const switches = all(".switch");
const buttonsOf = (group) => all(":scope > .heading > .tabs > button", group);
const panesOf = (group) => all(":scope > .pane", group);
const startOf = (group) => Number(group.querySelector(":scope > .heading > .tabs")?.dataset.start ?? 0);
function showPane(group, chosen) {
  buttonsOf(group).forEach((button, place) => {
    button.setAttribute("aria-pressed", place === chosen);
    panesOf(group)[place].classList.toggle("away", place !== chosen);
  });
}
function remember(departure) {
  const tabs = switches.map((group) => panesOf(group).findIndex((pane) => !pane.matches(".away")));
  history.replaceState({ tabs, open: all("details").map((details) => details.open), departure }, "");
}
function restore() {
  switches.forEach((group, place) => showPane(group, history.state?.tabs[place] ?? startOf(group)));
  if (history.state) all("details").forEach((details, place) => { details.open = history.state.open[place]; });
}
for (const group of switches) {
  buttonsOf(group).forEach((button, place) => button.addEventListener("click", () => {
    showPane(group, place);
    remember();
  }));
}

// A link opens the tab and the fold that hold its destination.
function reveal(destination) {
  for (let part = destination; part; part = part.parentElement) {
    if (part.matches("details")) part.open = true;
    if (part.matches(".pane")) showPane(part.parentElement, panesOf(part.parentElement).indexOf(part));
  }
}
// Sorting moves links about, so they are numbered once.
const links = all("a");
function arrive() {
  if (history.state) {
    const { departure } = history.state;
    restore();
    if (!departure) return;
    // After this event the browser gives the focus to whatever the address names.
    setTimeout(() => {
      links[departure.link]?.focus({ preventScroll: true });
      scrollTo(0, departure.top);
    });
  } else {
    const destination = document.getElementById(location.hash.slice(1));
    if (destination) {
      reveal(destination);
      destination.tabIndex = -1;
      destination.focus({ preventScroll: true });
      destination.scrollIntoView();
    }
  }
  remember();
}
restore();
addEventListener("pageshow", arrive);
addEventListener("popstate", arrive);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  link.closest("nav details")?.removeAttribute("open");
  remember({ link: links.indexOf(link), top: scrollY });
  const destination = link.getAttribute("href").startsWith("#") && document.getElementById(link.hash.slice(1));
  if (!destination) return;
  // A browser adds no history entry for a link to the address that it is at.
  event.preventDefault();
  history.pushState(null, "", link.hash);
  arrive();
  for (const shape of all(".found")) shape.classList.remove("found");
  if (link.dataset.feature) {
    for (const shape of all(`[data-feature="${link.dataset.feature}"]`, destination)) {
      shape.classList.add("found");
      shape.parentNode.append(shape); // above its neighbours, so that its whole border shows
    }
  }
});

function sortBy(table, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (a.dataset.value === undefined) {
      return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    }
    // Undefined numbers go last in either order.
    return !a.dataset.value - !b.dataset.value || sign * (a.dataset.value - b.dataset.value);
  });
  table.tBodies[0].append(...rows);
}

for (const header of all(".sortable thead th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  button.addEventListener("click", () => sortBy(header.closest("table"), header));
  header.append(button);
}

for (const table of all(".sortable:has(tbody > :nth-child(16))")) {
  const button = document.createElement("button");
  const toggle = () => {
    const short = table.classList.toggle("short");
    button.textContent = short ? `Show all ${table.tBodies[0].rows.length} rows` : "Show fewer rows";
  };
  button.className = "more";
  button.addEventListener("click", () => {
    toggle();
    if (table.matches(".short")) button.scrollIntoView({ block: "nearest" });
  });
  table.parentNode.after(button);
  toggle();
}

// Browsers show an SVG title only after a wait, and never on touch.
const hover = document.getElementById("hover");
function showName({ target, clientX, clientY }) {
  const outline = target.matches("use") && document.querySelector(target.getAttribute("href"));
  const name = target.dataset?.name || outline?.dataset?.name;
  hover.hidden = !name;
  if (!name) return;
  hover.textContent = name;
  hover.style.left = `${Math.max(4, Math.min(clientX + 12, innerWidth - hover.offsetWidth - 20))}px`;
  hover.style.top = `${clientY + 18}px`;
}
document.addEventListener("pointermove", showName);
document.addEventListener("pointerdown", showName);
document.addEventListener("scroll", () => { hover.hidden = true; });

document.querySelector(".copy")?.addEventListener("click", (event) => {
  getSelection().selectAllChildren(document.querySelector(".prose"));
  if (document.execCommand("copy")) event.target.textContent = "Copied";
});

// Paper has what the reader has unfolded, and what a journal asks for.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = all(document.querySelector(".target") ? ":is(.printed, .flow):not([open])" : "main details:not([open], .long)");
  for (const details of unfolded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
});
