const root = document.documentElement;
root.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";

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

async function reveal(number) {
  const [cell, dialog] = [(await cells)[number], document.querySelector("dialog")];
  dialog.querySelector("h3").textContent = cell.title;
  dialog.querySelector("div").replaceChildren(
    ...cell.lines.map((line) => element("p", line)),
    ...grid("Runs", ["Run", "Validation", "Test", "Epochs", "Seconds"], cell.runs),
    ...(cell.settings.length ? [element("h4", "Settings of all runs"), cell.settings.map((pair) => pair.join(": ")).join(" · ")] : []),
    ...grid("Trials", ["Run", "Trial", "Status", "Objective", ...cell.varied], cell.trials),
  );
  dialog.showModal();
}

async function copy(button) {
  const source = button.closest(".panel").querySelector("textarea");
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
  else if (target.dataset.cell) reveal(target.dataset.cell);
  else if (target.matches(".copy")) copy(target);
  else if (target.matches(".tabs button")) show(target);
  else if (target.id === "theme") root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const { target } = event;
  if (!step || event.altKey || !target.matches("table button, .tabs button")) return;
  event.preventDefault();
  if (target.closest("table")) move(target, ...step);
  else show((step[0] + step[1] < 0 ? target.previousElementSibling : target.nextElementSibling) ?? target);
});
