// Prints every table whole: unfolded, and shrunk to the width of A4 if it is wider.
const PAPER_WIDTH = 700;
let folded = [];

addEventListener("beforeprint", () => {
  folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
  for (const table of document.querySelectorAll("table")) {
    table.style.setProperty("--fit", Math.min(0.85, PAPER_WIDTH / table.offsetWidth));
  }
  // A chart of up to two sheets shrinks to one. A taller one would become too small to read.
  for (const svg of document.querySelectorAll(".chart svg")) {
    svg.classList.toggle("one-sheet", svg.clientHeight < 3 * svg.clientWidth);
  }
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});
