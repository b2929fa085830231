function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return numeric ? parseFloat(cell.dataset.value) : cell.textContent;
  };
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (numeric && (isNaN(a) || isNaN(b))) return isNaN(a) - isNaN(b); // cells without a number go last
    return (numeric ? a - b : a.localeCompare(b)) * (descending ? -1 : 1);
  });
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  body.classList.add("sorted");
  body.append(...rows);
}

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function grid(header, rows) {
  if (!rows.length) return "";
  const line = (tag, values) => element("tr", ...values.map((value) => element(tag, String(value))));
  return element("table", element("thead", line("th", header)), element("tbody", ...rows.map((row) => line("td", row))));
}

function reveal(cell) {
  const dialog = document.querySelector("dialog");
  dialog.querySelector("div").replaceChildren(
    element("b", cell.title),
    ...cell.errors.map((error) => element("p", error)),
    grid(["Run", "Validation", "Test", "Epochs", "Seconds"], cell.runs),
    grid(["Setting", "Value"], cell.config),
  );
  dialog.showModal();
}

async function copy(button) {
  const source = button.closest("details").querySelector("textarea");
  try {
    await navigator.clipboard.writeText(source.value);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy LaTeX"), 1500);
  } catch {
    source.hidden = false; // the browser refused, so the text is offered for copying by hand
    source.select();
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("th button")) sortBy(target.parentElement);
  else if (target.dataset.cell) reveal(JSON.parse(target.dataset.cell));
  else if (target.matches(".copy")) copy(target);
});
