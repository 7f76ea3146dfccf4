// Shows HTML that a template made, follows its links without a reload, and reports its buttons.

function follow(address) {
  const before = location.pathname;
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
  if (location.pathname !== before) document.querySelector(".stMain")?.scrollTo(0, 0);
}

function showTip(event) {
  let tip = document.getElementById("tip");
  if (!tip) tip = document.body.appendChild(Object.assign(document.createElement("div"), { id: "tip" }));
  const owner = ["mouseover", "focusin"].includes(event.type) && event.target.closest("[data-tip]");
  tip.textContent = owner ? owner.dataset.tip : "";
  if (!owner) return;
  const box = owner.getBoundingClientRect();
  const above = box.top - tip.offsetHeight - 6;
  tip.style.left = `${Math.max(8, Math.min(box.left, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${above > 0 ? above : box.bottom + 6}px`;
}

// A browser drops a click whose element is replaced between press and release, so new HTML waits.
function holdWhilePressed(view) {
  view.addEventListener("pointerdown", ({ button }) => {
    if (button !== 0) return;
    view.pressed = true;
    const listening = new AbortController();
    const release = () => {
      listening.abort();
      setTimeout(() => { view.pressed = false; paint(view); });
    };
    for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, release, { signal: listening.signal });
  });
}

function paint(view) {
  if (view.pressed || view.painted === view.shown) return;
  view.innerHTML = view.painted = view.shown;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const view = parentElement.querySelector(".view") ?? parentElement.appendChild(document.createElement("div"));
  if (!view.className) {
    view.className = "view";
    for (const type of ["mouseover", "mouseleave", "focusin", "focusout", "click"]) view.addEventListener(type, showTip);
    holdWhilePressed(view);
  }
  if (view.shown === (data.html ?? data.go)) return;
  view.shown = data.html ?? data.go;
  if (data.go) return follow(data.go);
  paint(view);
  view.onclick = (event) => {
    const button = event.target.closest("[data-action]");
    if (button) return setTriggerValue("action", button.dataset.action);
    // A click anywhere on a row follows the row's first link, unless it selected text.
    const row = getSelection().isCollapsed ? event.target.closest("tr.link") : null;
    const link = event.target.closest("a[href]") ?? row?.querySelector("a[href]");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    follow(link.href);
  };
}
