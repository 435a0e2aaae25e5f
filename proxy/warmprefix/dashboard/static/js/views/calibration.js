import { get } from "../api.js";
import { badge, card, figure, meter, noMatch, stacked } from "../components/cards.js";
import { withCode } from "../components/fixes.js";
import { notice } from "../components/notices.js";
import { numberColumn, table } from "../components/table.js";
import { h } from "../dom.js";
import { count, dotted, percent, points } from "../format.js";

function pair({ predicted, reported }) {
  const row = (label, share, tone) => [
    h("span.note", label),
    meter(share, tone),
    h("span", figure(percent(share))),
  ];
  return h("div.pair", row("Predicted", predicted, "info"), row("Reported", reported, "good"));
}

function standing({ warning, compared, read_less, read_more }) {
  if (!compared) return badge("Nothing to compare");
  const off = dotted(
    read_less && `${count(read_less)} read too little`,
    read_more && `${count(read_more)} read extra`,
  );
  if (warning) return stacked(badge("Contradicted", "warn"), off);
  return off ? stacked(badge("Some were off"), off) : badge("As predicted", "good");
}

const COLUMNS = [
  { title: "Model", cell: (item) => stacked(item.model, dotted(item.upstream, item.provider)) },
  { title: "Profile", cell: (item) => item.profile },
  { title: "Share of input read from cache", cell: pair },
  numberColumn("Error", "error", points),
  {
    title: "Compared",
    number: true,
    cell: (item) => `${count(item.compared)} of ${count(item.requests)}`,
  },
  { title: "Replies", cell: standing },
];

const key = (item) => JSON.stringify([item.upstream, item.profile, item.provider, item.model]);

export default {
  name: "calibration",
  title: "Calibration",

  load: (filters) => get("calibration", filters),

  render({ items }) {
    if (!items.length) return h("div.card", noMatch());
    const warn = ({ model, upstream, provider, warning }) =>
      notice("warn", `${dotted(model, upstream, provider)}:`, withCode(warning));
    return [
      h("div.notices", items.filter((item) => item.warning).map(warn)),
      card(
        {
          title: "Predicted against reported",
          note: "Predictions are made before the reply. Errors are in points of the input",
        },
        table({ label: "Calibration", columns: COLUMNS, rows: items, key }),
      ),
    ];
  },
};
