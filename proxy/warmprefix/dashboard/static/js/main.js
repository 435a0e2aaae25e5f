// Loads the view that the address names, draws it, and keeps it up to date.

import { get } from "./api.js";
import { emptyLedger, failure, notices } from "./components/notices.js";
import { update } from "./dom.js";
import { current, filtersOf, query, watch } from "./route.js";
import { heading, topBar } from "./shell.js";
import { viewFor } from "./views/index.js";

const REFRESH_MS = 5000;

const top = document.getElementById("top");
const main = document.getElementById("main");

let live = true;
let timer;
let latestLoad = 0;
// `summary` and `options` outlast a change of address; `data` belongs to `route`.
let shown = { route: current() };

async function load(route) {
  const filters = filtersOf(route);
  const [summary, options, data] = await Promise.allSettled([
    get("summary", filters),
    get("filters", filters),
    viewFor(route).load(filters, route),
  ]);
  const before = query(route) === query(shown.route) ? shown.data : undefined;
  const error = summary.reason ?? data.reason;
  return {
    route,
    error,
    summary: summary.value ?? shown.summary,
    options: options.value ?? shown.options,
    data: error ? before : data.value,
  };
}

function content({ route, summary, data, error }) {
  if (!data) return error && failure(error);
  if (summary.ledger.empty && summary.ledger.state === "ok") return emptyLedger(summary);
  try {
    return viewFor(route).render(data, summary, route);
  } catch (fault) {
    reportError(fault);
    return failure(fault);
  }
}

function drawTopBar() {
  update(top, topBar(viewFor(shown.route), { live, failing: !!shown.error, toggleLive }));
}

function draw() {
  const view = viewFor(shown.route);
  document.title = `${view.title} · warmprefix`;
  drawTopBar();
  update(main, notices(shown), heading(view, shown), content(shown));
  main.removeAttribute("aria-busy");
}

async function refresh() {
  clearTimeout(timer);
  const thisLoad = ++latestLoad;
  const loaded = await load(current());
  if (thisLoad !== latestLoad) return;
  if (live) timer = setTimeout(refreshIfWatched, REFRESH_MS);
  const moved = ["view", "id", "cursor"].some((name) => loaded.route[name] !== shown.route[name]);
  shown = loaded;
  if (moved) main.replaceChildren();
  draw();
  if (moved) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function refreshIfWatched() {
  if (live && !document.hidden) refresh();
}

function toggleLive() {
  live = !live;
  drawTopBar();
  refreshIfWatched();
}

watch(() => {
  main.setAttribute("aria-busy", "true");
  refresh();
});
addEventListener("themechange", drawTopBar);
document.addEventListener("visibilitychange", refreshIfWatched);
drawTopBar();
refresh();
