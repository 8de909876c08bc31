// What the pages add to plain HTML: the theme, refreshing in place, tables that fit a phone, and forms that write.
(() => {
  const REFRESH_MS = 5000;
  // After a write, the page looks this often for its result, and for this long.
  const [EAGER_MS, AWAIT_MS] = [700, 30000];
  // A selection holds back the refresh of its own region for this long, unless there is news in it.
  const HOLD_MS = 30000;
  const root = document.documentElement;
  // This script blocks rendering, so a chosen theme never flashes the other one.
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const say = (text) => (document.getElementById("spoken").textContent = text);
  const pauseButton = () => document.querySelector("[data-pause]");
  const replacedAt = new WeakMap();
  let timer = null;
  // The form whose result is not on the page yet.
  let awaited = null;

  function switchTheme() {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  }

  function switchPause(button) {
    const paused = button.toggleAttribute("data-paused");
    button.textContent = paused ? "Resume updates" : "Pause updates";
    all("headwater-live").forEach((chart) => chart.toggleAttribute("paused", paused));
  }

  // A table that is wider than its card shows each row as a block, with every heading beside its value.
  function fitTables() {
    for (const frame of all(".scroll")) {
      frame.classList.remove("stacked");
      if (frame.scrollWidth <= frame.clientWidth + 1) continue;
      const headings = all("thead th", frame).map((each) => each.textContent);
      for (const cell of all("tbody > tr > *", frame)) cell.dataset.label = headings[cell.cellIndex] ?? "";
      frame.classList.add("stacked");
    }
  }

  const news = (within) => new Map(all("[data-news]", within).map((each) => [each.dataset.news, each.innerText]));
  const newsKeys = (within) => [...news(within).keys()].join();
  const identify = (element) => `${element.className} ${element.href ?? element.dataset.post ?? element.ariaLabel ?? element.parentElement.id}`;

  function isHeld(region, fresh) {
    if (newsKeys(region) !== newsKeys(fresh)) return false;
    if (awaited && region.contains(awaited.form)) return true;
    const selected = !getSelection().isCollapsed && getSelection().containsNode(region, true);
    return selected && region.id !== "problem" && performance.now() - (replacedAt.get(region) ?? 0) < HOLD_MS;
  }

  function replace(region, fresh) {
    if (!fresh) return;
    if (region.hasAttribute("data-waiting") && !fresh.hasAttribute("data-waiting")) return location.reload();
    if (isHeld(region, fresh)) return;
    const focused = region.contains(document.activeElement) ? identify(document.activeElement) : null;
    all("details[id]", region).forEach((old) => fresh.querySelector(`#${old.id}`)?.toggleAttribute("open", old.open));
    region.className = fresh.className;
    region.replaceChildren(...fresh.childNodes);
    replacedAt.set(region, performance.now());
    all("a, summary, button, [tabindex]", region).find((each) => identify(each) === focused)?.focus({ preventScroll: true });
  }

  // Addresses are given against the origin, since fetch refuses one that has inherited the page's password.
  const ask = (url, options) => fetch(new URL(url, location.origin), { ...options, signal: AbortSignal.timeout(20000) });

  async function fetchPage() {
    const text = await ask(location.pathname + location.search).then((response) => response.ok && response.text()).catch(() => "");
    return text ? new DOMParser().parseFromString(text, "text/html") : null;
  }

  async function refresh() {
    if (!document.querySelector("main [data-refresh]")) return;
    if (awaited || (!document.hidden && !pauseButton()?.hasAttribute("data-paused"))) {
      const page = await fetchPage();
      document.getElementById("offline").hidden = Boolean(page);
      if (page) {
        const known = news(document);
        const opened = [...news(page)].filter(([key]) => !known.has(key));
        if (opened.length) say(`New: ${opened.map(([, words]) => words).join(". ")}`);
        document.title = page.title;
        all("[data-refresh]").forEach((region) => replace(region, page.getElementById(region.id)));
        fitTables();
      }
    }
    if (awaited) checkAwaited();
    refreshIn(awaited ? EAGER_MS : REFRESH_MS);
  }

  function refreshIn(ms) {
    clearTimeout(timer);
    timer = setTimeout(refresh, ms);
  }

  function checkAwaited() {
    const { form, button, before, until } = awaited;
    const shown = newsKeys(document.getElementById(form.dataset.awaits)) !== before;
    if (!shown && performance.now() < until) return;
    tell(form, "warn", shown ? "" : "It is saved, but has not taken effect yet. The pipeline may be behind.");
    if (shown && form.elements.note) form.elements.note.value = "";
    button.disabled = false;
    awaited = null;
  }

  const tell = (form, className, value) => Object.assign(form.querySelector("output"), { className, value });
  const keptToken = () => sessionStorage.writeToken ?? localStorage.writeToken;

  function askForToken(wrong) {
    const dialog = document.getElementById("token-dialog");
    dialog.querySelector("[data-wrong]").hidden = !wrong;
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue ? dialog.querySelector("input").value.trim() : "")));
  }

  function keepToken(token) {
    [sessionStorage, localStorage].forEach((storage) => storage.removeItem("writeToken"));
    if (token) (document.getElementById("remember").checked ? localStorage : sessionStorage).writeToken = token;
    labelTokenButton();
  }

  function labelTokenButton() {
    all("[data-token]").forEach((button) => (button.textContent = `${keptToken() ? "Forget" : "Enter"} the write token`));
  }

  async function post(url, body) {
    for (let token = keptToken(); ; ) {
      const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
      const response = await ask(url, { method: "POST", headers, body });
      if (response.status !== 401) {
        if (token !== keptToken()) keepToken(token);
        return response;
      }
      if (!(token = await askForToken(Boolean(token)))) return response;
    }
  }

  // The browser's own errors, such as "Failed to fetch", say nothing to a person.
  async function problemOf(request) {
    const response = await request.catch(() => null);
    if (!response) return "the server did not answer. Check your connection, and try again.";
    if (response.ok) return null;
    if (response.status === 401) return "this needs the write token.";
    return (await response.json().catch(() => null))?.error ?? `the server answered ${response.status}. Try again.`;
  }

  async function write(form, button) {
    const url = button.dataset.post ?? form.dataset.post;
    const fields = [...new FormData(form)].filter(([, value]) => value !== "");
    const before = form.dataset.awaits && newsKeys(document.getElementById(form.dataset.awaits));
    if (form.elements.by) localStorage.by = form.elements.by.value;
    else if (form.dataset.awaits && localStorage.by) fields.push(["by", localStorage.by]);
    button.disabled = true;
    const problem = await problemOf("asQuery" in form.dataset
      ? post(`${url}?${new URLSearchParams(fields)}`)
      : post(url, JSON.stringify(Object.fromEntries(fields))));
    tell(form, problem ? "alert" : "ok", problem ? `Not saved: ${problem}` : form.dataset.done).scrollIntoView({ block: "nearest" });
    if (problem) {
      button.disabled = false;
    } else if (form.dataset.awaits) {
      awaited = { form, button, before, until: performance.now() + AWAIT_MS };
      refreshIn(EAGER_MS);
    } else if (!document.querySelector("main [data-refresh]")) {
      // The pipeline needs a moment to act on it.
      setTimeout(() => location.reload(), 2500);
    }
  }

  // A choice shows at once, and is what the page's other form then saves. What has been typed there stays.
  async function follow(choice) {
    all(`form[data-post] input[name="${choice.name}"]`).forEach((copy) => (copy.value = choice.value));
    const search = `?${new URLSearchParams(new FormData(choice.form))}`;
    history.replaceState(null, "", search);
    const page = await fetchPage();
    if (location.search !== search) return;
    if (!page) return choice.form.submit();
    all("[data-follows]").forEach((region) => region.replaceChildren(...page.getElementById(region.id).childNodes));
  }

  const switchToken = () => (keptToken() ? keepToken(null) : problemOf(post("/api/token")));

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-theme-switch]")) switchTheme();
    if (target.closest("[data-pause]")) switchPause(pauseButton());
    if (target.closest("[data-token]")) switchToken();
    all("details.menu[open]").forEach((menu) => menu.contains(target) || (menu.open = false));
  });
  document.addEventListener("change", ({ target }) => {
    if (target.closest("form[data-at-once]")) follow(target);
  });
  document.addEventListener("submit", (event) => {
    const button = event.submitter ?? event.target.querySelector("button");
    if (!event.target.dataset.post && !button?.dataset.post) return;
    event.preventDefault();
    write(event.target, button);
  });
  document.addEventListener("visibilitychange", () => document.hidden || refreshIn(0));
  document.addEventListener("toggle", fitTables, true);
  addEventListener("resize", fitTables);
  document.addEventListener("DOMContentLoaded", () => {
    all("input[name=by]").forEach((input) => (input.value = localStorage.by ?? ""));
    labelTokenButton();
    fitTables();
    refreshIn(REFRESH_MS);
  });
})();
