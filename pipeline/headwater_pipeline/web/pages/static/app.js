// What the pages add to plain HTML: the theme, refreshing in place, and forms that write.
(() => {
  const REFRESH_MS = 5000;
  const root = document.documentElement;
  // This script blocks rendering, so a chosen theme never flashes the other one.
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  const say = (text) => (document.getElementById("spoken").textContent = text);
  const pauseButton = () => document.querySelector("[data-pause]");

  function switchTheme() {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  }

  function switchPause(button) {
    const paused = button.toggleAttribute("data-paused");
    button.textContent = paused ? "Resume updates" : "Pause updates";
    document.querySelectorAll("headwater-live").forEach((chart) => chart.toggleAttribute("paused", paused));
  }

  const news = (page) => new Map([...page.querySelectorAll("[data-news]")].map((each) => [each.dataset.news, each.innerText]));

  const identify = (element) => `${element.className} ${element.href ?? element.ariaLabel ?? element.parentElement.id}`;

  function replace(region, fresh) {
    if (!fresh || !getSelection().isCollapsed) return;
    const focused = region.contains(document.activeElement) ? identify(document.activeElement) : null;
    region.querySelectorAll("details[id]").forEach((old) => fresh.querySelector(`#${old.id}`)?.toggleAttribute("open", old.open));
    if (region.hasAttribute("data-waiting") && !fresh.hasAttribute("data-waiting")) return location.reload();
    const scrolled = [...region.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
    region.className = fresh.className;
    region.replaceChildren(...fresh.childNodes);
    region.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
    [...region.querySelectorAll("a, summary, [tabindex]")].find((each) => identify(each) === focused)?.focus({ preventScroll: true });
  }

  async function refresh() {
    if (!document.querySelector("main [data-refresh]")) return;
    if (!document.hidden && !pauseButton()?.hasAttribute("data-paused")) {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) }).catch(() => null);
      const text = response?.ok && (await response.text().catch(() => ""));
      document.getElementById("offline").hidden = Boolean(text);
      if (text) {
        const [page, known] = [new DOMParser().parseFromString(text, "text/html"), news(document)];
        const opened = [...news(page)].filter(([key]) => !known.has(key));
        if (opened.length) say(`New: ${opened.map(([, words]) => words).join(". ")}`);
        document.title = page.title;
        document.querySelectorAll("[data-refresh]").forEach((region) => replace(region, page.getElementById(region.id)));
      }
    }
    setTimeout(refresh, REFRESH_MS);
  }

  function askForToken(wrong) {
    const dialog = document.getElementById("token-dialog");
    dialog.querySelector("[data-wrong]").hidden = !wrong;
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue ? dialog.querySelector("input").value : "")));
  }

  async function post(url, body) {
    for (let token = sessionStorage.writeToken; ; ) {
      const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
      const response = await fetch(url, { method: "POST", headers, body });
      if (response.status !== 401) {
        if (token) sessionStorage.writeToken = token;
        return response;
      }
      if (!(token = await askForToken(Boolean(token)))) return response;
    }
  }

  async function write(form) {
    const [output, button] = [form.querySelector("output"), form.querySelector("button")];
    const fields = [...new FormData(form)].filter(([, value]) => value !== "");
    button.disabled = true;
    try {
      const response = await ("asQuery" in form.dataset
        ? post(`${form.dataset.post}?${new URLSearchParams(fields)}`)
        : post(form.dataset.post, JSON.stringify(Object.fromEntries(fields))));
      if (!response.ok) throw new Error((await response.json()).error);
      Object.assign(output, { className: "ok", value: form.dataset.done });
      // The pipeline needs a moment to act on it. A page that refreshes itself will show the result unasked.
      if (!document.querySelector("main [data-refresh]")) setTimeout(() => location.reload(), 2500);
    } catch (error) {
      Object.assign(output, { className: "alert", value: `Not saved: ${error.message}` });
      button.disabled = false;
    }
  }

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-theme-switch]")) switchTheme();
    if (target.closest("[data-pause]")) switchPause(pauseButton());
    document.querySelectorAll("details.menu[open]").forEach((menu) => menu.contains(target) || (menu.open = false));
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.post) return;
    event.preventDefault();
    write(event.target);
  });
  document.addEventListener("DOMContentLoaded", () => {
    const tab = document.querySelector(".tabs [aria-current]");
    if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - innerWidth / 2;
    setTimeout(refresh, REFRESH_MS);
  });
})();
