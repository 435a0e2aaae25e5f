// The ranked list of what loses cached tokens.

import { placeOf, titleOf } from "../causes.js";
import { h } from "../dom.js";
import { compact, dotted, money, plural, ratio } from "../format.js";
import { linkTo } from "../route.js";
import { badge, blank, meter } from "./cards.js";

export function requestsWith({ cause, app }) {
  const href = linkTo("requests", app ? { cause, app } : { cause });
  return h("a.title", { href }, titleOf(cause));
}

export const keyOf = ({ kind, cause, app, section }) => JSON.stringify([kind, cause, app, section]);

/** `causes` is an answer of /api/causes. A brief list leaves out the place and the share. */
export function fixList(causes, { brief = false } = {}) {
  if (!causes.items.length) {
    return blank("Nothing to fix", "No loss was traced to a cause in this period.");
  }
  return h(
    "ol.fixes",
    causes.items.map((item) => fix(item, causes, brief)),
  );
}

function fix(item, causes, brief) {
  const priced = item.lost_usd != null;
  const tokens = `${compact(item.lost_tokens)} tokens`;
  const share = priced
    ? ratio(item.lost_usd, causes.lost_usd)
    : ratio(item.lost_tokens, causes.lost_tokens);
  const place = placeOf(item);
  return h(
    "li",
    { "data-key": keyOf(item) },
    h(
      "div.what",
      h("div.row", requestsWith(item), item.fixed_by && badge(`${item.fixed_by} fixes it`, "info")),
      h(
        "p.note",
        dotted(item.app, plural(item.requests, "request")),
        !brief && place && [" · ", h("code", place)],
      ),
      h("p.advice", withCode(item.advice)),
    ),
    h(
      "div.loss",
      h("strong", priced ? money(item.lost_usd) : tokens),
      h("span.note", priced ? tokens : "no price"),
      !brief && meter(share, priced ? "bad" : "shared"),
    ),
  );
}

/** Advice marks the names of settings with backticks. */
export function withCode(sentence) {
  return sentence?.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}
