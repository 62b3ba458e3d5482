"use strict";
// Without this script the page still shows everything, one part after another.

for (const group of document.querySelectorAll(".switch")) {
  const buttons = [...group.querySelectorAll(":scope > .heading > .tabs > button")];
  const panes = [...group.querySelectorAll(":scope > .pane")];
  const show = (chosen) => buttons.forEach((button, place) => {
    button.setAttribute("aria-pressed", place === chosen);
    panes[place].classList.toggle("away", place !== chosen);
  });
  buttons.forEach((button, place) => button.addEventListener("click", () => show(place)));
  show(0);
}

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

for (const header of document.querySelectorAll(".sortable thead th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  button.addEventListener("click", () => sortBy(header.closest("table"), header));
  header.append(button);
}

for (const table of document.querySelectorAll(".sortable:has(tbody > :nth-child(16))")) {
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

// On a phone, a copy of each map shows its right half under its left half.
const phone = matchMedia("(max-width: 36rem)");
function copyMaps() {
  if (!phone.matches) return;
  for (const map of document.querySelectorAll(".maps .drawing > :only-child")) map.after(map.cloneNode(true));
}
phone.addEventListener("change", copyMaps);
copyMaps();

// Browsers show an SVG title only after a wait, and never on touch.
const hover = document.getElementById("hover");
function showName(event) {
  const shape = event.target.closest(".drawing g");
  const title = shape?.querySelector(":scope > title");
  if (title) {
    shape.dataset.name = title.textContent;
    title.remove();
  }
  hover.hidden = !shape?.dataset.name;
  if (hover.hidden) return;
  hover.textContent = shape.dataset.name;
  hover.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - hover.offsetWidth - 20))}px`;
  hover.style.top = `${event.clientY + 18}px`;
}
document.addEventListener("pointermove", showName);
document.addEventListener("pointerdown", showName);
document.addEventListener("scroll", () => { hover.hidden = true; });

document.querySelector(".copy")?.addEventListener("click", (event) => {
  getSelection().selectAllChildren(document.querySelector(".prose"));
  if (document.execCommand("copy")) event.target.textContent = "Copied";
});

// Paper cannot unfold. Unsupported lists stay folded unless the reader has opened them.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details.printed:not([open])")];
  for (const details of unfolded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
});
