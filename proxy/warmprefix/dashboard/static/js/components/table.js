// Tables, and the links between their pages.

import { h } from "../dom.js";
import { percent } from "../format.js";
import { current, linkWith } from "../route.js";
import { figure, meter } from "./cards.js";

/** A column is `{title, cell(row), number}`. On a phone, each row becomes a block. */
export function table({ label, columns, rows, key }) {
  const look = (column) => (column.number ? "number" : "");
  const head = columns.map((column) => h(`th.${look(column)}`, { scope: "col" }, column.title));
  const cell = (column, row) =>
    h(`td.${look(column)}`, { "data-title": column.title }, figure(column.cell(row)));
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": key?.(row) },
      columns.map((column) => cell(column, row)),
    ),
  );
  return h(
    "div.table",
    h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", body)),
  );
}

export function numberColumn(title, field, format) {
  return { title, number: true, cell: (row) => format(row[field]) };
}

export function shareColumn(title, share) {
  const cell = (row) => h("span.share", meter(share(row)), h("span", figure(percent(share(row)))));
  return { title, number: true, cell };
}

export function pager(next) {
  const { cursor } = current();
  if (!next && !cursor) return null;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    cursor && h("a.button", { "data-key": "first", href: linkWith({}) }, "First page"),
    next && h("a.button", { href: linkWith({ cursor: next }) }, "Next page"),
  );
}
