// <headwater-live server="https://…" project="p" agent="a" seconds="120" token="…">
// Token rate, state, progress, health and findings of a project's agents. It draws what was measured, and no more.
(() => {
  const KEPT_SECONDS = 600;
  // An agent that streams is reported at least every 10 s, so a longer gap is drawn as one.
  const GAP_SECONDS = 12;
  const QUIET_MS = 15000;
  const DEFAULT_SERVER = document.currentScript ? new URL(document.currentScript.src).origin : location.origin;
  const SVG = "http://www.w3.org/2000/svg";
  const TROUBLE = { alert: 2, warn: 1 };
  // The status of an agent that a finding names, and that has sent nothing.
  const NEVER_SEEN = { state: "never seen", token_rate: null, last_seen: null };
  const MARKS = { alert: "▲", warn: "◆" };

  const STYLE = `
    :host { display: block; font: inherit; color: inherit;
      --_line: var(--border, light-dark(#d9dee4, #2c343f)); --_muted: var(--muted, light-dark(#55606d, #9aa6b4));
      --_accent: var(--accent, light-dark(#0b6a8f, #62bfe6)); --_alert: var(--alert, light-dark(#b4232c, #ff8f8f));
      --_warn: var(--warn, light-dark(#855400, #efb95a)); }
    :host([hidden]), [hidden] { display: none !important; }
    * { box-sizing: border-box; }
    .status { color: var(--_muted); font-size: 13px; margin: 0 0 8px; }
    .status.down { color: var(--_alert); font-weight: 600; }
    .grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(100%, 340px), 1fr)); }
    :host([agent]) .grid { grid-template-columns: minmax(0, 1fr); }
    article { border: 1px solid var(--_line); border-radius: 10px; padding: 12px 14px; min-width: 0;
      background: var(--surface, transparent); }
    article.alert { border-color: var(--_alert); } article.warn { border-color: var(--_warn); }
    header { display: flex; gap: 8px; align-items: baseline; }
    a { color: inherit; text-decoration: none; } a:hover, li a { text-decoration: underline; }
    .name { font-weight: 600; overflow-wrap: anywhere; } .state { color: var(--_muted); font-size: 13px; flex: 1; }
    .rate { font-size: 18px; font-weight: 600; font-variant-numeric: tabular-nums; white-space: nowrap; }
    .unit, .facts { color: var(--_muted); font-size: 12px; }
    .facts { display: flex; flex-wrap: wrap; gap: 2px 14px; align-items: center; min-height: 18px; }
    progress { width: 64px; height: 8px; accent-color: var(--_accent); }
    .plot { display: block; width: 100%; height: 96px; margin: 8px 0 4px; overflow: visible; }
    text { font-size: 11px; fill: var(--_muted); } line { stroke: var(--_line); }
    path { vector-effect: non-scaling-stroke; } .area { fill: var(--_accent); opacity: .13; }
    .line { fill: none; stroke: var(--_accent); stroke-width: 1.6; stroke-linejoin: round; stroke-linecap: round; }
    line.alert { stroke: var(--_alert); } line.warn { stroke: var(--_warn); }
    text.alert, rect.alert { fill: var(--_alert); } text.warn, rect.warn { fill: var(--_warn); } rect { opacity: .09; }
    ul { list-style: none; margin: 0; padding: 0; font-size: 13px; } li { margin-top: 4px; }
    li.alert { color: var(--_alert); } li.warn { color: var(--_warn); }
    .spoken { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }`;

  function make(tag, attributes = {}, ...children) {
    const node = tag.startsWith("svg:") ? document.createElementNS(SVG, tag.slice(4)) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  }

  const seconds = (iso) => Date.parse(iso) / 1000;
  const span = (s) => (s < 90 ? `${Math.round(s)} s` : s < 5400 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`);
  const words = (finding) => finding.code.replaceAll("_", " ");

  // One connection for all the elements that show a project. It uses fetch, since EventSource cannot send a token.
  class Feed {
    static open = new Map();

    static join(element, url, token) {
      const key = `${url} ${token}`;
      if (!Feed.open.has(key)) Feed.open.set(key, new Feed(key, url, token));
      const feed = Feed.open.get(key);
      feed.elements.add(element);
      return feed;
    }

    constructor(key, url, token) {
      Object.assign(this, { key, url, token, now: 0, lastId: "", problem: "Connecting…", closed: false });
      Object.assign(this, { elements: new Set(), agents: new Map(), points: new Map(), findings: [] });
      this.follow();
    }

    leave(element) {
      this.elements.delete(element);
      if (this.elements.size) return;
      this.closed = true;
      this.abort.abort();
      Feed.open.delete(this.key);
    }

    async follow() {
      for (this.failures = 0; !this.closed; this.failures++) {
        const reason = await this.read().catch(() => "");
        if (this.closed) return;
        const since = this.now ? ` Shown as of ${new Date(this.now * 1000).toISOString().slice(11, 19)} UTC.` : "";
        this.problem = `Not connected${reason ? `: ${reason}` : ""}.${since} Trying again…`;
        this.elements.forEach((element) => element.draw());
        await new Promise((done) => setTimeout(done, Math.min(15000, 500 * 2 ** this.failures)));
      }
    }

    async read() {
      const abort = (this.abort = new AbortController());
      const headers = { ...(this.lastId && { "Last-Event-ID": this.lastId }) };
      if (this.token) headers.Authorization = `Bearer ${this.token}`;
      this.quiet = setTimeout(() => abort.abort(), QUIET_MS);
      const response = await fetch(this.url, { headers, signal: abort.signal });
      if (!response.ok) return (await response.json()).error;
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        const messages = (rest + chunk.value).split("\n\n");
        rest = messages.pop();
        for (const message of messages) {
          const [id, kind, data] = message.split("\n").map((line) => line.slice(line.indexOf(" ") + 1));
          if (!data) continue;
          clearTimeout(this.quiet);
          this.quiet = setTimeout(() => abort.abort(), QUIET_MS);
          this.take(id, kind, JSON.parse(data));
        }
      }
    }

    take(id, kind, { now, points, agents, findings }) {
      const known = new Set(this.findings.map((each) => each.id + each.severity));
      const news = this.now ? (findings ?? []).filter((each) => !each.resolved_at && !known.has(each.id + each.severity)) : [];
      Object.assign(this, { lastId: id, now, problem: "", failures: 0, findings: findings ?? this.findings });
      if (kind === "snapshot") this.agents.clear();
      for (const agent of agents) this.agents.set(agent.agent, agent);
      for (const [agent, at, rate] of points) {
        if (!this.points.has(agent)) this.points.set(agent, []);
        this.points.get(agent).push([at, rate]);
      }
      for (const kept of this.points.values()) while (kept.length && kept[0][0] < now - KEPT_SECONDS) kept.shift();
      this.elements.forEach((element) => element.draw(news));
    }
  }

  function plot(points, findings, now, width) {
    const [top, bottom] = [16, 80];
    const shown = points.filter(([at]) => at >= now - width);
    const peak = Math.max(0, ...shown.map(([, rate]) => rate ?? 0));
    const step = 10 ** Math.floor(Math.log10(peak || 1)) / 2;
    const ceiling = Math.max(1, Math.ceil(peak / step) * step);
    const x = (at) => Math.min(100, Math.max(0, 100 - ((now - at) / width) * 100));
    const stretches = [];
    shown.forEach(([at, rate], index) => {
      if (rate === null) return;
      const before = shown[index - 1];
      if (!before || before[1] === null || (at - before[0] > GAP_SECONDS && before[1] + rate > 0)) stretches.push([]);
      stretches.at(-1).push([x(at).toFixed(2), (bottom - (rate / ceiling) * (bottom - top)).toFixed(1)]);
    });
    const line = stretches.map((each) => `M${each.join("L")}h0`).join("");
    const area = stretches.map((each) => `M${each[0][0]},${bottom}L${each.join("L")}V${bottom}Z`).join("");
    const markers = findings.flatMap((finding) => {
      const [from, to] = [x(seconds(finding.opened_at)), x(finding.resolved_at ? seconds(finding.resolved_at) : now)];
      if (to === 0) return [];
      const [at, kind] = [`${from}%`, finding.severity];
      const label = { x: at, y: 11, class: kind, "text-anchor": from > 75 ? "end" : from < 25 ? "start" : "middle" };
      return [
        make("svg:rect", { x: at, y: top, width: `${Math.max(0, to - from)}%`, height: bottom - top, class: kind }),
        from ? make("svg:line", { x1: at, x2: at, y1: top, y2: bottom, class: kind }) : "",
        make("svg:text", label, finding === findings[0] ? `${MARKS[kind]} ${words(finding)}` : ""),
      ];
    });
    const summary = `Token rate over the last ${span(width)}, peaking at ${Math.round(peak)} a second`;
    return make("svg:svg", { class: "plot", role: "img", "aria-label": summary },
      ...[top, bottom].map((y) => make("svg:line", { x1: 0, x2: "100%", y1: y, y2: y })),
      make("svg:svg", { viewBox: "0 0 100 96", preserveAspectRatio: "none" },
        make("svg:path", { d: area, class: "area" }), make("svg:path", { d: line, class: "line" })),
      ...markers,
      make("svg:text", { x: 0, y: top + 12 }, peak ? ceiling.toLocaleString("en") : "no tokens"),
      make("svg:text", { x: 0, y: 94 }, `${span(width)} ago`),
      make("svg:text", { x: "100%", y: 94, "text-anchor": "end" }, "now"));
  }

  function facts(agent, now) {
    if (!agent.last_seen) return [make("span", {}, "No event from it is stored.")];
    const parts = [`health ${agent.health === null ? "unknown" : Math.round(agent.health)}`];
    if (agent.open_streams > 1) parts.push(`${agent.open_streams} streams`);
    if (agent.ttft_ms !== null) parts.push(`first token ${(agent.ttft_ms / 1000).toFixed(1)} s`);
    if (!agent.open_streams) parts.push(`seen ${span(Math.max(0, now - seconds(agent.last_seen)))} ago`);
    if (agent.stale) parts.push("out of date");
    const nodes = parts.map((text) => make("span", {}, text));
    if (agent.progress === null || !agent.open_streams) return nodes;
    const bar = make("progress", { value: agent.progress, "aria-label": "progress" });
    return [...nodes, make("span", {}, bar, ` ${Math.round(agent.progress * 100)}%`)];
  }

  class HeadwaterLive extends HTMLElement {
    static observedAttributes = ["server", "project", "agent", "seconds", "token"];
    #feed = null;
    #cards = new Map();
    #status = make("p", { class: "status" });
    #grid = make("div", { class: "grid" });
    #spoken = make("div", { class: "spoken", role: "log" });

    constructor() {
      super();
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(STYLE);
      this.attachShadow({ mode: "open" }).append(this.#status, this.#grid, this.#spoken);
      this.shadowRoot.adoptedStyleSheets = [sheet];
    }

    connectedCallback() {
      const url = `${this.#base()}/api/live?${this.#query()}`;
      this.#feed = Feed.join(this, url, this.getAttribute("token") ?? "");
      this.draw();
    }

    disconnectedCallback() {
      this.#feed.leave(this);
      this.#feed = null;
      this.#cards.clear();
      this.#grid.replaceChildren();
    }

    attributeChangedCallback(name) {
      if (!this.#feed) return;
      if (name === "seconds") return this.draw();
      this.disconnectedCallback();
      this.connectedCallback();
    }

    draw(news = []) {
      const [feed, only] = [this.#feed, this.getAttribute("agent")];
      for (const finding of news.filter((each) => !only || each.agent === only)) {
        this.#spoken.append(make("p", {}, `${finding.severity}: ${finding.detail}`));
        if (this.#spoken.children.length > 20) this.#spoken.firstChild.remove();
        this.dispatchEvent(new CustomEvent("headwater-finding", { detail: finding, bubbles: true }));
      }
      if (this.hasAttribute("paused") && this.#cards.size) return;
      const trouble = new Map([...feed.agents.keys()].map((name) => [name, 0]));
      for (const { agent, severity } of feed.findings.filter((each) => each.agent && !each.resolved_at)) {
        trouble.set(agent, Math.max(trouble.get(agent) ?? 0, TROUBLE[severity]));
      }
      const names = [...trouble.keys()].filter((name) => !only || name === only).sort();
      names.sort((one, other) => trouble.get(other) - trouble.get(one));
      this.#status.textContent = feed.problem || (names.length ? "" : "No agent has reported yet.");
      this.#status.hidden = !this.#status.textContent;
      this.#status.classList.toggle("down", feed.problem.startsWith("Not"));
      for (const [name, card] of this.#cards) {
        if (!trouble.has(name) && this.#cards.delete(name)) card.node.remove();
      }
      names.forEach((name, index) => {
        const card = this.#cards.get(name) ?? this.#add(name);
        if (this.#grid.children[index] !== card.node) this.#grid.insertBefore(card.node, this.#grid.children[index] ?? null);
        this.#fill(card, feed.agents.get(name) ?? { ...NEVER_SEEN, agent: name });
      });
    }

    #base() {
      return (this.getAttribute("server") ?? DEFAULT_SERVER).replace(/\/$/, "");
    }

    #query(more = {}) {
      return new URLSearchParams({ project: this.getAttribute("project") ?? "default", ...more });
    }

    // A card moves only when trouble comes or goes, and keeps its links, so that the keyboard's focus is not lost.
    #add(name) {
      const link = make("a", { class: "name", href: `${this.#base()}/agent?${this.#query({ name })}` }, name);
      const [state, rate, unit] = ["state", "rate", "unit"].map((kind) => make("span", { class: kind }));
      const card = { state, rate, unit, plot: make("div"), facts: make("div", { class: "facts" }), list: make("ul") };
      card.node = make("article", {}, make("header", {}, link, state, rate, unit), card.plot, card.facts, card.list);
      this.#cards.set(name, card);
      return card;
    }

    #fill(card, agent) {
      const { now, points, findings } = this.#feed;
      const width = Math.min(KEPT_SECONDS, Math.max(10, Number(this.getAttribute("seconds")) || 120));
      const own = findings.filter((each) => each.agent === agent.agent);
      const open = own.filter((each) => !each.resolved_at).slice(0, 3);
      const known = agent.token_rate !== null && !agent.stale;
      card.node.className = open[0]?.severity ?? "";
      card.state.textContent = (agent.state ?? "") + (agent.state === "waiting" && agent.tool ? ` for ${agent.tool}` : "");
      card.rate.textContent = known ? Math.round(agent.token_rate) : "";
      card.unit.textContent = known ? "tokens/s" : "";
      card.plot.replaceChildren(plot(points.get(agent.agent) ?? [], own, now, width));
      card.facts.replaceChildren(...facts(agent, now));
      const listed = open.map((each) => each.id + each.severity).join();
      if (listed === card.listed) return;
      card.listed = listed;
      card.list.replaceChildren(...open.map((each) => make("li", { class: each.severity }, `${MARKS[each.severity]} `,
        make("a", { href: `${this.#base()}/findings/${encodeURIComponent(each.id)}` },
          `${each.severity === "alert" ? "Alert" : "Warning"}: ${words(each)}`))));
    }
  }

  if (!customElements.get("headwater-live")) customElements.define("headwater-live", HeadwaterLive);
})();
