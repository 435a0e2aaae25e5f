import { get } from "../api.js";
import { badge, blank, card, facts, meter, noMatch, stats } from "../components/cards.js";
import { timeChart } from "../components/chart.js";
import { fixList, withCode } from "../components/fixes.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { linkTo } from "../route.js";

const { compact, count, duration, money, percent, plural, points, ratio, times } = format;

const TOP_FIXES = 3;
// Within this share of the input tokens, a prediction is good enough to plan by.
const RELIABLE_ERROR = 0.05;
const ENOUGH_COMPARED = 20;

export default {
  name: "overview",
  title: "Overview",

  async load(filters) {
    const [causes, calibration] = await Promise.all([
      get("causes", { ...filters, limit: TOP_FIXES }),
      get("calibration", filters),
    ]);
    return { causes, calibration };
  },

  render({ causes, calibration }, summary) {
    if (!summary.requests) return h("div.card", noMatch());
    const all = h("a", { href: linkTo("fixes") }, `See all ${count(causes.total)}`);
    return [
      stats(reused(summary), lost(summary, causes), saved(summary), trust(summary, calibration)),
      h(
        "div.columns.two",
        card(
          { title: "Fix this first", aside: causes.total > 0 && all },
          fixList(causes, { brief: true }),
        ),
        reuseChart(summary),
      ),
      h("div.columns.three", moneyChart(summary), firstToken(summary), unreported(summary)),
      totals(summary),
    ];
  },
};

function reused({ reuse, input_tokens, requests, replays }) {
  const predicted = reuse.predicted == null ? "" : `; ${percent(reuse.predicted)} predicted`;
  return {
    label: "Read from cache",
    value: percent(reuse.reported),
    note:
      reuse.reported == null
        ? `No reply had a cached count${predicted}`
        : `${compact(input_tokens)} input tokens in ${plural(requests - replays, "request")}`,
  };
}

function inTokens(label, tokens) {
  return { label, value: `${compact(tokens)} tokens`, note: "No price is known for these models" };
}

function lost({ lost_usd, cost_usd, priced_requests, requests, reuse }, { lost_tokens }) {
  const label = "Lost to misses";
  if (lost_usd == null) {
    if (!lost_tokens && reuse.reported == null) {
      return { label, value: format.UNKNOWN, note: "Needs a cached count" };
    }
    return { ...inTokens(label, lost_tokens ?? 0), tone: lost_tokens ? "bad" : "neutral" };
  }
  const share = ratio(lost_usd, cost_usd);
  const bill = share == null ? null : `${percent(share)} of a ${money(cost_usd)} bill`;
  const unpriced = requests > priced_requests && `${count(requests - priced_requests)} unpriced`;
  const tone = lost_usd > 0 ? "bad" : "neutral";
  return { label, value: money(lost_usd), tone, note: format.dotted(bill, unpriced) };
}

function saved({ saved_usd, proxy_saved_usd, cached_tokens }) {
  const label = "Saved by the cache";
  if (saved_usd == null && cached_tokens != null) return inTokens(label, cached_tokens);
  const edits =
    proxy_saved_usd < 0
      ? `warmprefix's edits cost ${money(-proxy_saved_usd)}`
      : `${money(proxy_saved_usd)} of it by warmprefix's edits`;
  return {
    label,
    value: money(saved_usd),
    tone: saved_usd < 0 ? "bad" : "neutral",
    note: proxy_saved_usd == null ? "Needs a cached count" : edits,
  };
}

function trust({ prediction_error }, { items }) {
  const compared = items.reduce((sum, item) => sum + item.compared, 0);
  const warnings = items.filter((item) => item.warning).length;
  let verdict =
    prediction_error <= RELIABLE_ERROR ? badge("Reliable", "good") : badge("Rough", "warn");
  if (compared < ENOUGH_COMPARED) verdict = badge("Too early");
  if (warnings) verdict = badge(plural(warnings, "warning"), "warn");
  return {
    label: "Prediction error",
    value: points(prediction_error),
    aside: prediction_error != null && h("a", { href: linkTo("calibration") }, verdict),
    note: compared ? `Checked on ${plural(compared, "request")}` : "Nothing to check it against",
  };
}

function reuseChart({ series, reuse }) {
  const line = (label, look, more) => ({ label, look, ...more });
  const share = (name) => (point) => point.reuse?.[name];
  const [shared, predicted] = [reuse.shared, reuse.predicted].map(percent);
  const note = `${shared} of the input had been sent before, and ${predicted} was predicted to hit`;
  return card(
    { title: "Reuse over time", note: reuse.basis && note },
    timeChart({
      label: "Shared, predicted and reported reuse over time",
      points: series,
      lines: [
        line("Reported", "good", { value: share("reported"), filled: true }),
        line("Predicted", "info", { value: share("predicted"), stroke: "dashed" }),
        line("Shared", "shared", { value: share("shared") }),
      ],
      top: 1,
      format: percent,
      tick: (value) => `${Math.round(value * 100)}%`,
    }),
  );
}

/** A total is unknown until its first known amount. */
function runningTotals(series) {
  const totals = { saved_usd: null, lost_usd: null };
  return series.map((point) => {
    for (const name of Object.keys(totals)) {
      if (point[name] != null) totals[name] = (totals[name] ?? 0) + point[name];
    }
    return { ...point, ...totals };
  });
}

function moneyChart({ series, saved_usd, lost_usd }) {
  const heading = { title: "Money", note: "Running totals. Savings are net of cache writes" };
  if (saved_usd == null && lost_usd == null) {
    return card(heading, blank("Unknown", "No request had both a price and a cached count."));
  }
  return card(
    heading,
    timeChart({
      label: "Money saved and lost so far",
      points: runningTotals(series),
      lines: [
        { label: "Saved", look: "good", value: (point) => point.saved_usd, filled: true },
        { label: "Lost", look: "bad", value: (point) => point.lost_usd },
      ],
      format: money,
      tick: money,
    }),
  );
}

function firstToken({ first_token: { hit, miss } }) {
  const slowest = Math.max(hit.p50_ms, miss.p50_ms);
  const row = (label, tone, { requests, p50_ms, p90_ms }) =>
    h(
      "div.measure",
      h("div.ends", h("span", label), h("strong", p50_ms == null ? "Unknown" : duration(p50_ms))),
      meter(ratio(p50_ms, slowest), tone),
      h(
        "p.note",
        requests ? `${plural(requests, "request")} · p90 ${duration(p90_ms)}` : "None timed",
      ),
    );
  const factor = ratio(miss.p50_ms, hit.p50_ms);
  return card(
    {
      title: "Time to first token",
      note: factor > 1.1 ? `A miss waits ${times(factor)} as long, at the median` : "Medians",
    },
    h("div.body", row("Hits", "good", hit), row("Misses", "bad", miss)),
  );
}

function unreported({ unreported: { share, requests, upstreams } }) {
  const heading = { title: "No cached count", note: "Left out of reuse, not counted as misses" };
  if (share == null) return card(heading, blank("Unknown", "The upstream has answered no request."));
  if (!requests) return card(heading, blank("None", "Every reply said what it read from cache."));
  return card(
    heading,
    h(
      "div.body",
      h(
        "div.measure",
        h("div.ends", h("span", plural(requests, "request")), h("strong", percent(share))),
        meter(share, "shared"),
      ),
      upstreams.map(({ upstream, share, flag, advice }) =>
        h(
          "div.measure",
          h("p", h("strong", upstream), h("span.note", ` · ${percent(share)} of its replies`)),
          h("p.advice", withCode(advice)),
          flag && !advice?.includes(flag) && h("p", h("code", flag)),
        ),
      ),
    ),
  );
}

function totals(summary) {
  return card(
    { title: "Tokens", note: "Exact sums of the log" },
    h(
      "div.body",
      facts([
        ["Input", count(summary.input_tokens)],
        ["Shared", count(summary.shared_tokens)],
        ["Predicted", count(summary.predicted_cached_tokens)],
        ["Read from cache", count(summary.cached_tokens)],
        ["Written to cache", count(summary.cache_write_tokens)],
        ["Output", count(summary.output_tokens)],
      ]),
    ),
  );
}
