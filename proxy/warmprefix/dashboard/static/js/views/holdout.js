import { get } from "../api.js";
import { badge, blank, card, stacked, stats, width } from "../components/cards.js";
import { withCode } from "../components/fixes.js";
import { notice } from "../components/notices.js";
import { table } from "../components/table.js";
import { h } from "../dom.js";
import { count, dayAndMinute, percent, plural } from "../format.js";

const number = (options) => new Intl.NumberFormat("en-US", options).format;
const DOLLARS = { style: "currency", currency: "USD", maximumSignificantDigits: 3 };
const SIGNED = { signDisplay: "exceptZero" };
const tenths = number({ ...SIGNED, minimumFractionDigits: 1, maximumFractionDigits: 1 });

// How each unit writes a value and a change, and what follows a change.
const UNITS = {
  share: { value: percent, change: (share) => tenths(share * 100), suffix: " pts" },
  usd: { value: number(DOLLARS), change: number({ ...DOLLARS, ...SIGNED }), suffix: "" },
  ms: {
    value: (ms) => `${count(ms)} ms`,
    change: number({ ...SIGNED, maximumFractionDigits: 0 }),
    suffix: " ms",
  },
};

function tone({ verdict, better }) {
  if (verdict !== "higher" && verdict !== "lower") return "neutral";
  if (!better) return "warn";
  return verdict === better ? "good" : "bad";
}

function armColumn(title, arm) {
  const cell = (measure) => {
    const { value, trials } = measure[arm];
    const text = value == null ? null : UNITS[measure.unit].value(value);
    return stacked(text, plural(trials, "trial"));
  };
  return { title, number: true, cell };
}

function change({ unit, difference }) {
  return difference == null ? null : UNITS[unit].change(difference) + UNITS[unit].suffix;
}

/** Zero is in the middle, and each measure has its own scale. */
function interval(measure) {
  const { unit, difference, low, high } = measure;
  if (difference == null) return null;
  const span = 2 * Math.max(-low, high) || 1;
  const at = (value) => width(0.5 + value / span);
  return [
    h(
      `div.interval.${tone(measure)}`,
      { "aria-hidden": "true" },
      h("span.range", { style: { left: at(low), width: width((high - low) / span) } }),
      h("span.estimate", { style: { left: at(difference) } }),
    ),
    h("div.note", `${UNITS[unit].change(low)} to ${UNITS[unit].change(high)}${UNITS[unit].suffix}`),
  ];
}

function finding(measure, least) {
  const { verdict, better } = measure;
  if (verdict === "too_little") {
    return stacked(badge("Too little data"), `Needs ${least} trials in each arm`);
  }
  if (verdict === "unclear") return badge("No clear difference");
  const direction = verdict === "higher" ? "Higher" : "Lower";
  const worth = !better ? "" : verdict === better ? ": better" : ": worse";
  return badge(direction + worth, tone(measure));
}

const columns = (least) => [
  { title: "Measure", cell: (measure) => h("span.title", measure.title) },
  armColumn("Treated", "treated"),
  armColumn("Held out", "holdout"),
  { title: "Difference", number: true, cell: change },
  { title: "95% interval", cell: interval },
  { title: "With the proxy's edits", cell: (measure) => finding(measure, least) },
];

function leftOut({ capped, since, in_both_arms, outcomes: { unmatched, ambiguous } }) {
  const warn = (amount, noun, what, why) =>
    amount > 0 && notice("warn", `${plural(amount, noun)} ${what}:`, withCode(`left out. ${why}`));
  return h(
    "div.notices",
    capped && notice("info", "Only the latest trials:", `those since ${dayAndMinute(since)}.`),
    warn(in_both_arms, "trial", "in both arms", "A change of `--holdout` can cause this."),
    warn(unmatched, "outcome", "matching no trial", "Post a name from a reply that has an arm."),
    warn(ambiguous, "outcome", "matching several trials", "Post the `conversation` instead."),
  );
}

function headline({ treated, holdout, measures }) {
  const arm = (label, { trials, requests }, how) => ({
    label,
    value: count(trials),
    note: `${plural(requests, "request")}, ${how}`,
  });
  const success = measures.find(({ name }) => name === "success");
  const told = success.treated.trials + success.holdout.trials;
  const judged = measures.filter(({ verdict }) => verdict !== "too_little");
  const toned = (wanted) => judged.filter((measure) => tone(measure) === wanted).length;
  return stats(
    arm("Treated trials", treated, "open to edits"),
    arm("Held-out trials", holdout, "left as sent"),
    {
      label: "With an outcome",
      value: count(told),
      note: withCode("Posted to `/api/outcomes`"),
    },
    {
      label: "Clearly worse",
      value: count(judged.length ? toned("bad") : null),
      tone: toned("bad") ? "bad" : "neutral",
      note: judged.length
        ? `Of ${plural(judged.length, "measure")}; ${toned("good")} clearly better`
        : "Too little data",
    },
  );
}

export default {
  name: "holdout",
  title: "Holdout",

  load: (filters) => get("holdout", filters),

  render(data) {
    if (!data.treated.trials && !data.holdout.trials) {
      const how = "`serve --holdout 0.1` leaves a tenth of conversations unedited, to compare with.";
      return [leftOut(data), h("div.card", blank("No trials match", withCode(how)))];
    }
    return [
      leftOut(data),
      headline(data),
      card(
        {
          title: "Treated against held out",
          note:
            "A trial is a session or a conversation. No clear difference does not mean none:" +
            " the interval shows how large one could be",
        },
        table({
          label: "Holdout",
          columns: columns(data.least_trials),
          rows: data.measures,
          key: ({ name }) => name,
        }),
      ),
    ];
  },
};
