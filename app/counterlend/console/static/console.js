// Every word and number on a page comes from the server. This draws, drags and waits.
"use strict";

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
  Plotly.newPlot(plot, data, layout, { displayModeBar: false, responsive: true });
  const slider = plot.closest(".card").querySelector(".slider input");
  if (slider) dragCutOff(plot, slider, data[0].x, layout);
}

function dragCutOff(plot, slider, cutOffs, { margin, shapes, xaxis }) {
  const readouts = plot.closest(".card").querySelectorAll("[data-cut-off]");
  const fixed = [...shapes];
  const show = () => {
    const distances = cutOffs.map((x) => Math.abs(x - slider.valueAsNumber));
    const chosen = distances.indexOf(Math.min(...distances));
    readouts.forEach((readout, index) => (readout.hidden = index !== chosen));
    slider.setAttribute("aria-valuetext", readouts[chosen].dataset.cutOff);
    const x = cutOffs[chosen];
    const line = { ...fixed[0], x0: x, x1: x, line: { color: "#d55e00", width: 3 } };
    const handle = {
      type: "circle", xsizemode: "pixel", ysizemode: "pixel", yref: "paper", xanchor: x,
      yanchor: 0.5, x0: -9, x1: 9, y0: -9, y1: 9, fillcolor: "#fff", line: line.line,
    };
    Plotly.relayout(plot, { shapes: [...fixed, line, handle] });
  };
  const follow = (event) => {
    const box = plot.getBoundingClientRect();
    const across = (event.clientX - box.left - margin.l) / (box.width - margin.l - margin.r);
    slider.value = across * xaxis.range[1];
    show();
  };
  plot.classList.add("dragged");
  plot.addEventListener("pointerdown", (event) => {
    plot.setPointerCapture(event.pointerId);
    follow(event);
  });
  plot.addEventListener("pointermove", (event) => {
    if (plot.hasPointerCapture(event.pointerId)) follow(event);
  });
  slider.addEventListener("input", show);
  show();
}

const awaited = document.querySelector("[data-await]")?.dataset.await;
if (awaited) {
  const timer = setInterval(async () => {
    const reply = await fetch(awaited).catch(() => null);
    if (reply?.status !== 200) return;
    clearInterval(timer);
    // A reload would throw away what someone is typing.
    if (!document.querySelector("input:not([type=range]):focus, textarea:focus")) location.reload();
  }, 1500);
}

// On plain HTTP the key would cross the network in the clear, and the cookie would be refused.
const insecure = document.querySelector("#insecure");
if (insecure && !isSecureContext) {
  insecure.hidden = false;
  document.querySelector("fieldset").disabled = true;
}
