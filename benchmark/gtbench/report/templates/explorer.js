const explored = JSON.parse(document.getElementById("explored").textContent);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const signed = (value) => (Math.abs(value) < 0.005 ? "+0.00" : (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function offer(select, options) {
  select.append(...options.map(([value, text]) => Object.assign(element("option", text), { value })));
}

// Each cell is a text, or a text with the number that it is sorted by.
function fill(part, rows) {
  const cell = (content, index) => {
    const [text, value] = [content].flat();
    const node = element("td", text);
    node.className = part.querySelector("thead tr").cells[index].className;
    if (value !== undefined) node.dataset.value = value;
    return node;
  };
  part.querySelector("tbody").replaceChildren(...rows.map((row) => element("tr", ...row.map(cell))));
  for (const heading of part.querySelectorAll("th")) heading.removeAttribute("aria-sort");
}

function filter() {
  const part = document.getElementById("filters");
  const wanted = [...part.querySelectorAll("select")].filter((select) => select.value);
  const columns = explored.columns.filter((one) => one.counts && wanted.every(({ name, value }) => one.tags[name] === value));
  const graphs = new Set(columns.map((column) => column.graph)).size;
  const caution = graphs < 3 ? " So few graphs say little about others." : "";
  part.querySelector("output").textContent = columns.length
    ? `${counted(columns.length, "column")} on ${counted(graphs, "graph")}: ${columns.map((one) => one.title).join("; ")}.${caution}`
    : "No recorded column has all of these.";
  const rows = (columns.length ? explored.placed : []).map((model) => {
    const rivals = explored.placed.filter((other) => other !== model);
    const lead = ({ scores }, rival) => mean(scores[model].map((score, run) => Math.sign(score - scores[rival][run])));
    const wins = (mean(columns.flatMap((column) => rivals.map((rival) => lead(column, rival)))) + 1) / 2;
    const score = mean(columns.map((column) => mean(column.scores[model])));
    const seconds = Math.exp(mean(columns.map((column) => Math.log(column.seconds[model]))));
    const numbers = [[100 * wins, 0], [1 + (1 - wins) * rivals.length, 1], [score, 2], [seconds, 1]];
    return [...explored.models[model], ...numbers.map(([value, digits]) => [isNaN(value) ? "" : value.toFixed(digits), value])];
  });
  fill(part, rows.sort((first, second) => second[2][1] - first[2][1]));
}

function duel() {
  const part = document.getElementById("duel");
  const [a, b] = [...part.querySelectorAll("select")].map((select) => select.value);
  const [first, second] = [a, b].map((model) => explored.models[model][0]);
  const results = explored.columns.filter(({ scores }) => a in scores && b in scores).map((column) => {
    const differences = column.paired[a].map((score, run) => score - column.paired[b][run]);
    const [lead, runs] = [mean(differences), differences.length];
    const variance = (mean(differences.map((value) => (value - lead) ** 2)) * runs) / (runs - 1);
    const half = column.quantile * Math.sqrt(variance / runs);
    const errors = [Math.max(variance, column.variance), variance].map((one) => Math.sqrt(one / runs));
    const isSignificant = errors.some((error, test) => Math.abs(lead) > column.limits[test] * error + 1e-9);
    const scores = [a, b].map((model) => mean(column.scores[model])).map((score) => [score.toFixed(2), score]);
    const interval = runs > 1 ? `${signed(lead - half)} to ${signed(lead + half)}` : "";
    const ahead = isSignificant ? (lead > 0 ? first : second) : "";
    return { lead, isSignificant, row: [column.title, ...scores, [signed(lead), lead], [interval, lead - half], ahead] };
  });
  const count = (sign, list) => list.filter(({ lead }) => Math.sign(lead) === sign).length;
  const significant = results.filter((one) => one.isSignificant);
  part.querySelector("output").textContent =
    `Of ${counted(results.length, "column")}, ${first} has the higher mean in ${count(1, results)}, and ${second} in ` +
    `${count(-1, results)}. That is significant in ${count(1, significant)} and in ${count(-1, significant)}.`;
  [first, second].forEach((name, index) => (part.querySelectorAll("th button")[index + 1].textContent = name));
  fill(part, results.map((one) => one.row));
}

for (const select of document.querySelectorAll("#filters select")) {
  const values = new Set(explored.columns.filter((one) => one.counts).map((one) => one.tags[select.name]).filter(Boolean));
  offer(select, [...values].sort().map((value) => [value, value]));
  select.addEventListener("change", filter);
}
const rivals = [...new Set([...explored.own.slice(-1), ...explored.placed])];
document.querySelectorAll("#duel select").forEach((select, index) => {
  offer(select, Object.entries(explored.models).map(([model, [name]]) => [model, name]));
  select.value = rivals[index];
  select.addEventListener("change", duel);
});
filter();
duel();
