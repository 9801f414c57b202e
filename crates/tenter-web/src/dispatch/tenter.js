// Tenter's browser client, for the protocol "tenter.v1". It defines `Tenter.connect(url, options)` and
// `Tenter.dialogs`, and connects by itself when its <script> has a data-url. What the server sends is only ever text.
(() => {
  "use strict";

  const PROTOCOL = "tenter.v1";
  const LONGEST_TIMEOUT = 2 ** 31 - 1; // Beyond this, setTimeout fires at once.
  const FIRST_RETRY = 250, LAST_RETRY = 30000, HEALTHY_AFTER = 10000, GREETING_LIMIT = 20000;
  const MOST_MESSAGES = 5;

  // ---- The default dialogs. They use no style sheet or inline handler, so a strict content security policy allows them.

  let lastId = 0;
  const newId = () => `tenter-${++lastId}`;

  function make(tag, properties, ...children) {
    const { style, ...rest } = properties;
    const element = Object.assign(document.createElement(tag), rest);
    if (style) element.style.cssText = style;
    element.append(...children);
    return element;
  }

  // A screen reader announces only what is added to a live region that was there before.
  let region;
  function messages() {
    if (!region?.isConnected) {
      const style = "position:fixed;inset:auto 1rem 1rem auto;z-index:2147483647;display:grid;gap:.5rem;" +
        "max-width:min(24rem,100vw - 2rem);max-height:80vh;overflow:auto";
      region = make("div", { className: "tenter-messages", role: "log", ariaLive: "polite", style });
      document.body.append(region);
    }
    return region;
  }

  // Gives what `read` returns when the form is submitted, or null.
  function modal(title, content, read, signal) {
    return new Promise((resolve) => {
      const style = "margin:0 0 1rem;font-size:1.15em;white-space:pre-wrap";
      const heading = make("h2", { id: newId(), style }, title);
      const button = "min-width:5.5em;padding:.4rem 1rem;font:inherit";
      const cancel = make("button", { type: "button", style: button, onclick: () => dialog.close() }, dialogs.labels.cancel);
      const ok = make("button", { type: "submit", style: `${button};font-weight:bold` }, dialogs.labels.ok);
      const buttons = make("div", { style: "display:flex;gap:.5rem;justify-content:end" }, cancel, ok);
      const form = make("form", { method: "dialog", onsubmit: () => resolve(read()) }, heading, ...content, buttons);
      const box = "box-sizing:border-box;width:26rem;padding:1.25rem;border:1px solid GrayText;border-radius:.5rem;" +
        "box-shadow:0 0 0 100vmax #0005;overflow-wrap:anywhere";
      const dialog = make("dialog", { className: "tenter-dialog", style: box }, form);
      dialog.setAttribute("aria-labelledby", heading.id);
      dialog.onclose = () => {
        dialog.remove();
        resolve(null);
      };
      signal.addEventListener("abort", () => dialog.close());
      document.body.append(dialog);
      dialog.showModal(); // This focuses the first field, or else Cancel: a stray Enter never says yes.
      dialog.querySelector("[aria-invalid]")?.focus();
    });
  }

  function problem(text) {
    const style = "margin:.25rem 0;font-weight:bold;color:light-dark(#b81d28,#ff8f94)";
    return make("p", { id: newId(), role: "alert", style }, text);
  }

  function control(field) {
    const { name, kind, required, value } = field;
    if (kind === "checkbox") return make("input", { name, type: "checkbox", checked: value === "true" });
    const style = "display:block;box-sizing:border-box;width:100%;margin-top:.25rem;padding:.35rem;font:inherit";
    const options = required && field.options?.includes(value) ? field.options : ["", ...field.options ?? []];
    const input = kind === "choice"
      ? make("select", { name, required, style }, ...options.map((it) => make("option", { value: it }, it)))
      : make("input", { name, required, style });
    if (kind === "integer") Object.assign(input, { type: "number", step: 1, min: field.min, max: field.max });
    if (kind === "number") Object.assign(input, { type: "number", step: "any" });
    // Steps are counted from `min`, which goes wrong where a double cannot hold that exactly.
    if (kind === "integer" && !Number.isSafeInteger(field.min)) input.removeAttribute("min");
    input.value = value;
    return input;
  }

  const dialogs = {
    labels: { ok: "OK", cancel: "Cancel", dismiss: "Dismiss", optional: "(optional)" },

    // It stays until it is dismissed, or five later ones have pushed it out.
    message(text) {
      const style = "display:flex;gap:1rem;align-items:start;justify-content:space-between;padding:.75rem 1rem;" +
        "border:1px solid Canvas;border-radius:.5rem;background:CanvasText;color:Canvas";
      const words = make("span", { style: "white-space:pre-wrap;overflow-wrap:anywhere" }, text);
      const dismiss = make("button", { type: "button", onclick: () => note.remove() }, dialogs.labels.dismiss);
      const note = make("div", { className: "tenter-message", style }, words, dismiss);
      messages().append(note);
      while (region.children.length > MOST_MESSAGES) region.firstChild.remove();
    },

    confirm: async (text, signal) => (await modal(text, [], () => true, signal)) === true,

    form(form, signal) {
      const inputs = form.fields.map(control);
      const rows = form.fields.map((field, index) => {
        const input = inputs[index];
        const label = field.required ? field.label : `${field.label} ${dialogs.labels.optional}`;
        const parts = field.kind === "checkbox" ? [input, " ", field.label] : [label, input];
        const row = make("div", { style: "margin-bottom:1rem" }, make("label", {}, ...parts));
        if (field.problem) {
          input.setAttribute("aria-invalid", "true");
          input.setAttribute("aria-describedby", row.appendChild(problem(field.problem)).id);
        }
        return row;
      });
      const read = () => Object.fromEntries(inputs.map((it) => [it.name, it.type === "checkbox" ? it.checked : it.value]));
      return modal(form.title, form.problem ? [problem(form.problem), ...rows] : rows, read, signal);
    },
  };

  // ---- One connection. Its timers and questions end with it.

  // A form's answer, as the server takes it. Any other shape, or half of a surrogate pair, would close the connection.
  function plain(answer) {
    if (answer === null || answer === undefined) return null;
    if (typeof answer !== "object" || Array.isArray(answer)) throw new TypeError("a form's answer is an object or null");
    return Object.fromEntries(Object.entries(answer).map(([name, given]) => {
      const value = given?.toJSON?.() ?? given ?? "";
      if (typeof value === "object") throw new TypeError(`"${name}" in a form's answer is no text, number or boolean`);
      return [name, String(value).replace(/\p{Surrogate}/gu, "\ufffd")];
    }));
  }

  function session(url, options, ended) {
    const socket = new WebSocket(url, PROTOCOL);
    const actions = new Map(), questions = new Map();
    let timer, alarm = Infinity, watchdog, silence = GREETING_LIMIT, greetedAt, over = false;
    let turn = Promise.resolve();

    const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));

    function end(code) {
      if (over) return;
      over = true;
      clearTimeout(timer);
      clearTimeout(watchdog);
      socket.onmessage = null;
      socket.close();
      questions.forEach((question) => question.abort());
      ended(code, greetedAt);
    }

    function heard() {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => end(1006), Math.min(silence, LONGEST_TIMEOUT));
    }

    function wakeAt(due) {
      if (due >= alarm) return;
      alarm = due;
      clearTimeout(timer);
      timer = setTimeout(fireWhatIsDue, Math.min(Math.ceil(due - performance.now()), LONGEST_TIMEOUT));
    }

    // However many periods have passed, an action fires once.
    function fireWhatIsDue() {
      const now = performance.now();
      let next = Infinity;
      for (const [id, action] of actions) {
        if (action.due <= now) {
          send({ type: "fire", id });
          if (action.period === null) {
            actions.delete(id);
            continue;
          }
          action.due += action.period * (Math.floor((now - action.due) / action.period) + 1);
        }
        next = Math.min(next, action.due);
      }
      alarm = Infinity;
      wakeAt(next);
    }

    // One question is shown at a time. A dialog that throws counts as cancelled.
    function ask(id, kind, content) {
      const question = new AbortController(), { signal } = question;
      const aborted = new Promise((resolve) => signal.addEventListener("abort", () => resolve(null)));
      questions.set(id, question);
      turn = turn.then(async () => {
        let value = null;
        try {
          if (!signal.aborted) {
            const given = await Promise.race([(options[kind] ?? dialogs[kind])(content, signal), aborted]);
            value = kind === "confirm" ? given : plain(given);
          }
        } catch (error) {
          reportError(error);
        }
        questions.delete(id);
        if (!signal.aborted) send({ type: "answer", id, value: kind === "confirm" ? value === true : value });
      });
    }

    function receive(message) {
      const { id } = message;
      switch (message.type) {
        case "hello":
          [silence, greetedAt] = [message.silence_ms, performance.now()];
          heard();
          return options.open?.({ connection: message.connection, user: message.user });
        case "beat": // A hidden tab's timers may run only once a minute, but its messages are not held back.
          return fireWhatIsDue();
        case "action": {
          if (message.delay_ms === 0 && message.period_ms === null) return send({ type: "fire", id });
          const due = performance.now() + message.delay_ms;
          actions.set(id, { due, period: message.period_ms });
          return message.delay_ms === 0 ? fireWhatIsDue() : wakeAt(due);
        }
        case "withdraw":
          return actions.delete(id);
        case "message":
          return (options.message ?? dialogs.message)(message.text);
        case "confirm":
          return ask(id, "confirm", message.text);
        case "form":
          return ask(id, "form", message.form);
        case "dismiss":
          return questions.get(id)?.abort();
        case "event":
          return options.event?.(message.data, message.channel);
      }
    }

    socket.onclose = (event) => end(event.code);
    socket.onmessage = (event) => {
      heard();
      receive(JSON.parse(event.data));
    };
    heard();
    return () => end(1000);
  }

  // ---- Connecting, and connecting again.

  function connect(url, options = {}) {
    const address = new URL(url, document.baseURI);
    address.protocol = address.protocol.replace("http", "ws");
    let hangUp, retry, wait = FIRST_RETRY, wanted = true, away = false;

    function start() {
      if (!wanted || away) return;
      if (!options.message) messages();
      hangUp = session(address, options, (code, greetedAt) => {
        if (performance.now() - greetedAt > HEALTHY_AFTER) wait = FIRST_RETRY;
        if (wanted && !away) retry = setTimeout(start, wait * (0.5 + Math.random() / 2));
        wait = Math.min(2 * wait, LAST_RETRY);
        options.close?.(code);
      });
    }

    function stop() {
      clearTimeout(retry);
      hangUp?.();
    }

    // A page in the back/forward cache is frozen, and must not look connected.
    addEventListener("pagehide", () => {
      away = true;
      stop();
    });
    addEventListener("pageshow", () => {
      if (!away) return;
      away = false;
      start();
    });
    if (document.body) start();
    else addEventListener("DOMContentLoaded", start);
    return {
      close() {
        wanted = false;
        stop();
      },
    };
  }

  globalThis.Tenter = { connect, dialogs };
  const url = document.currentScript?.dataset.url;
  if (url) connect(url);
})();
