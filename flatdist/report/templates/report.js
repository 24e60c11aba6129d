// Search and sort the clusters, and compare any two. Users' text is only ever added as text nodes.
"use strict";
const find = (selector) => document.querySelector(selector);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function markScrolling() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.classList.toggle("wide", box.scrollWidth > box.clientWidth + 1);
  }
  for (const box of document.querySelectorAll(".long")) {
    box.classList.toggle("more", box.firstElementChild.offsetHeight - box.scrollTop > box.clientHeight + 2);
  }
}

function search(rows) {
  const words = find("#search").value.toLowerCase().split(",").map((part) => part.trim()).filter(Boolean);
  for (const row of rows) {
    const label = row.cells[0].textContent.trim();
    const text = row.lastElementChild.textContent.toLowerCase();
    // A bare number is a cluster's, since most descriptions hold every digit.
    const byNumber = words.length === 1 && /^\d+$/.test(words[0]);
    row.hidden = byNumber ? label !== words[0] : !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  find("#found").textContent = words.length ? `${shown} of ${rows.length} clusters` : "";
  markScrolling();
}

function comparison(data, chosen, title) {
  const [a, b] = chosen;
  const gap = ([, , places]) =>
    places[a] === null || places[b] === null ? 0 : Math.abs(places[a] - places[b]);
  const widest = (column) => Math.max(...column.lines.map(gap));
  const columns = b === undefined ? data.columns : [...data.columns].sort((x, y) => widest(y) - widest(x));
  const cell = ([, texts, places, shares], c) => {
    const own = make("td", {}, texts[c]);
    if (shares && places[c] !== null) own.style.setProperty("--bar", `${100 * places[c]}%`);
    return own;
  };
  const bodies = [...data.outcomes, ...columns].map((column) =>
    make("tbody", {},
      make("tr", { className: "column" }, make("th", { colSpan: 1 + chosen.length }, column.name)),
      ...column.lines.map((line) =>
        make("tr", {}, make("th", {}, line[0]), ...chosen.map((c) => cell(line, c))))));
  const head = make("tr", {}, make("th", {}), ...chosen.map((c) => make("th", {}, ...title(c))));
  return [make("thead", {}, head), ...bodies];
}

function members(data, c, row, title) {
  const lines = data.members[c].map(([name, ...cells]) =>
    make("tr", {}, make("th", {}, name), ...cells.map((text) => make("td", {}, text || "–"))));
  return make("div", {},
    make("h3", {}, ...title(c)),
    make("p", {}, `${row.cells[1].textContent} rows: `, ...row.lastElementChild.cloneNode(true).childNodes),
    make("table", {}, make("caption", {}, "Typical members"), ...lines));
}

function start(table) {
  const data = JSON.parse(find("#data").textContent);
  const rows = [...table.tBodies[0].rows];
  const title = (c) => [rows[c].querySelector(".dot").cloneNode(), `Cluster ${rows[c].cells[0].textContent}`];
  const show = () => {
    const values = [find("#first").value, find("#second").value].filter(Boolean);
    const chosen = [...new Set(values)].map(Number);
    find("#members").replaceChildren(...chosen.map((c) => members(data, c, rows[c], title)));
    find("#compared").replaceChildren(...comparison(data, chosen, title));
    markScrolling();
  };
  rows.forEach((row, c) => {
    row.querySelector("a").onclick = () => {
      find("#first").value = c;
      find("#second").value = "";
      show();
    };
  });
  Tablesort.extend("number", () => false, (x, y) => y - x);
  new Tablesort(table);
  find("#search").oninput = () => search(rows);
  find("#first").onchange = find("#second").onchange = show;
  show();
}

document.body.classList.add("scripted");
if (find("#clusters")) start(find("#clusters"));
addEventListener("resize", markScrolling);
addEventListener("scroll", markScrolling, true);
markScrolling();
