const root = document.documentElement;
root.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";

// A browser may refuse all storage, and the theme then lasts until the page is left.
function keepTheme(theme) {
  root.dataset.theme = theme ?? root.dataset.theme;
  try {
    if (theme) localStorage.setItem("gtbench-theme", theme);
    root.dataset.theme = localStorage.getItem("gtbench-theme") ?? root.dataset.theme;
  } catch {}
}
keepTheme();

const packed = Uint8Array.from(atob(document.getElementById("cells").textContent), (letter) => letter.charCodeAt(0));
const cells = new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric && !("ascending" in heading.dataset); // the best first
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return numeric ? parseFloat(cell.dataset.value) : cell.textContent;
  };
  const order = (first, second) => {
    const [a, b] = [key(first), key(second)];
    if (numeric && (isNaN(a) || isNaN(b))) return isNaN(a) - isNaN(b); // cells without a number go last
    return (numeric ? a - b : a.localeCompare(b)) * (descending ? -1 : 1);
  };
  for (const body of heading.closest("table").querySelectorAll(".sortable")) {
    body.classList.add("sorted");
    body.append(...[...body.rows].sort(order));
  }
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function grid(title, header, rows) {
  if (!rows.length) return [];
  const line = (tag, values) => element("tr", ...values.map((value) => element(tag, String(value))));
  const body = element("tbody", ...rows.map((row) => line("td", row)));
  const frame = element("div", element("table", element("thead", line("th", header)), body));
  frame.className = "scroll";
  return [element("h4", title), frame];
}

async function reveal({ cell: number, source }) {
  const [cell, dialog] = [(await cells)[number], document.querySelector("dialog")];
  dialog.querySelector("h3").textContent = cell.title;
  dialog.querySelector("div").replaceChildren(
    ...cell.published.filter(([own]) => !source || own === source).map(([, line]) => element("p", line)),
    ...cell.lines.map((line) => element("p", line)),
    ...cell.commands.flatMap(([purpose, command]) => [element("h4", purpose), element("pre", command)]),
    ...grid("Runs", ["Run", "Validation", "Test", "Epochs", "Seconds"], cell.runs),
    ...(cell.settings.length ? [element("h4", "Settings of all runs"), cell.settings.map((pair) => pair.join(": ")).join(" · ")] : []),
    ...grid("Trials", ["Run", "Trial", "Status", "Validation", ...cell.varied], cell.trials),
  );
  dialog.showModal();
  dialog.querySelector("div").scrollTop = 0;
}

// The source ends with a line for each row, in the order in which the page was written.
function latexAsSorted(panel) {
  const [lines, bodies] = [panel.querySelector("textarea").defaultValue.split("\n"), [...panel.querySelectorAll("tbody")]];
  if (!panel.querySelector(".sorted")) return lines.join("\n");
  const places = [...lines.keys()].filter((place) => lines[place].endsWith(" \\\\")).slice(-panel.querySelectorAll("tbody tr").length);
  const blocks = bodies.map((body) => [...body.rows].map((row) => lines[places[row.dataset.row]]).join("\n"));
  return [...lines.slice(0, places[0]), blocks.join("\n\\midrule\n"), ...lines.slice(places.at(-1) + 1)].join("\n");
}

async function copy(button) {
  const source = button.closest(".panel").querySelector("textarea");
  source.value = latexAsSorted(button.closest(".panel"));
  try {
    await navigator.clipboard.writeText(source.value);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy LaTeX"), 1500);
  } catch {
    source.hidden = false; // the browser refused, so the text is offered for copying by hand
    source.select();
  }
}

function show(tab) {
  for (const other of tab.parentElement.children) {
    other.setAttribute("aria-pressed", other === tab);
    other.tabIndex = other === tab ? 0 : -1;
    document.getElementById(other.getAttribute("aria-controls")).hidden = other !== tab;
  }
  tab.focus();
}

// A table is one stop for Tab, and the arrow keys go on to the nearest button in their direction.
function move(button, down, across) {
  const [cell, rows] = [button.parentElement, button.closest("table").rows];
  let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex];
  while (rows[(row += down)]?.cells[(column += across)]) {
    const next = rows[row].cells[column].querySelector("button");
    if (next) {
      for (const stop of button.closest("table").querySelectorAll('[tabindex="0"]')) stop.tabIndex = -1;
      next.tabIndex = 0;
      return next.focus();
    }
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("th button")) sortBy(target.parentElement);
  else if (target.dataset.cell) reveal(target.dataset);
  else if (target.matches(".copy")) copy(target);
  else if (target.matches(".tabs button")) show(target);
  else if (target.id === "theme") keepTheme(root.dataset.theme === "dark" ? "light" : "dark");
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const { target } = event;
  if (!step || event.altKey || !target.matches("table button, .tabs button")) return;
  event.preventDefault();
  if (target.closest("table")) move(target, ...step);
  else show((step[0] + step[1] < 0 ? target.previousElementSibling : target.nextElementSibling) ?? target);
});
