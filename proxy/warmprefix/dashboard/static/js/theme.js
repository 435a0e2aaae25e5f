// The theme follows the system's until the user picks the other one.

const KEY = "warmprefix-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
let chosen = null;

const systemTheme = () => (system.matches ? "dark" : "light");

export const otherTheme = () => ((chosen ?? systemTheme()) === "dark" ? "light" : "dark");

function apply() {
  document.documentElement.dataset.theme = chosen ?? systemTheme();
  dispatchEvent(new Event("themechange"));
}

export function switchTheme() {
  chosen = otherTheme() === systemTheme() ? null : otherTheme();
  apply();
  try {
    if (chosen) localStorage.setItem(KEY, chosen);
    else localStorage.removeItem(KEY);
  } catch {
    // With storage blocked, the choice lasts until the page is closed.
  }
}

try {
  chosen = localStorage.getItem(KEY);
} catch {
  // With storage blocked, there is no earlier choice.
}
system.addEventListener("change", apply);
apply();
