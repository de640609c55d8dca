// Shows the figures of the point nearest to a mouse or a finger. Vega's own tooltips need a mouse
// within a pixel or two of a line's point.
const REACH = 20, TOOLTIP_GAP = 14;
const tooltip = document.getElementById("tooltip");

// Yields each point that has figures, with its distance from (x, y). A tile is not a point.
function* points(group, x, y) {
  for (const mark of group.items) {
    for (const item of mark.items) {
      const [dx, dy] = [x - (item.x ?? 0), y - (item.y ?? 0)];
      if (mark.marktype === "group") yield* points(item, dx, dy);
      else if (item.tooltip && mark.marktype !== "rect") yield [item, Math.hypot(dx, dy)];
    }
  }
}

function addTooltips(view, svg) {
  function show(event, chosen) {
    const toChart = svg.querySelector("g").getScreenCTM().inverse();
    const {x, y} = new DOMPoint(event.clientX, event.clientY).matrixTransform(toChart);
    let nearest = REACH;
    for (const [item, distance] of points(view.scenegraph().root.items[0], x, y)) {
      if (distance <= nearest) [chosen, nearest] = [item, distance];
    }
    tooltip.hidden = !chosen?.tooltip;
    if (tooltip.hidden) return;
    const known = Object.entries(chosen.tooltip).filter(([, value]) => value !== "null");
    tooltip.textContent = known.map(pair => pair.join(": ")).join("\n");
    const room = document.documentElement.clientWidth - tooltip.offsetWidth - 2;
    tooltip.style.left = `${Math.min(event.pageX + TOOLTIP_GAP, room)}px`;
    tooltip.style.top = `${event.pageY - tooltip.offsetHeight - TOOLTIP_GAP}px`;
  }
  view.addEventListener("mousemove", show);
  view.addEventListener("click", show);
}

// These run before a chart's own listeners, which may show the tooltip again.
for (const type of ["mousemove", "pointerdown"]) {
  addEventListener(type, () => { tooltip.hidden = true; }, {capture: true});
}
