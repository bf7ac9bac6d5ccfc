"use strict";

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (target.matches("dialog")) target.close(); // its backdrop
  if (!button) return;
  if (button.id === "theme") switchTheme();
  if ("copy" in button.dataset) copy(button);
  if ("close" in button.dataset) button.closest("dialog").close();
  if (button.dataset.opens) openRun(document.getElementById(button.dataset.opens));
});

// The grid is one stop for Tab. Arrows move within it, and Home and End to the ends of a row or, with Ctrl, of all.
document.addEventListener("keydown", (event) => {
  const cell = event.target.closest(".grid td");
  if (!cell || event.altKey || event.metaKey) return;
  const within = (part, which = "td") => [...cell.closest(part).querySelectorAll(`${which} > button`)];
  const row = within("tr");
  const column = within("table", `td:nth-child(${cell.cellIndex + 1})`);
  const step = (line, by) => line[line.indexOf(event.target) + by] ?? event.target;
  const ends = event.ctrlKey ? within("table") : row;
  const next = {
    ArrowLeft: step(row, -1),
    ArrowRight: step(row, 1),
    ArrowUp: step(column, -1),
    ArrowDown: step(column, 1),
    Home: ends[0],
    End: ends.at(-1),
  }[event.key];
  if (!next) return;
  event.preventDefault();
  for (const each of within("table")) each.tabIndex = each === next ? 0 : -1;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
});

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function openRun(run) {
  const dialog = run.closest("dialog");
  for (const each of dialog.querySelectorAll("details.run")) each.open = each === run;
  dialog.showModal();
  run.querySelector("summary").focus();
}
