// Runs in the page, before its own scripts. Each measure resolves to milliseconds.

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];

/** The time just after the frame in which `done` first holds. */
function until(done) {
  return new Promise((resolve) => {
    const watch = new MutationObserver(look);
    function look() {
      if (!done()) return;
      watch.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    }
    watch.observe(document, { subtree: true, childList: true, attributes: true });
    look();
  });
}

async function timed(act, done) {
  const start = performance.now();
  act();
  return (await until(done)) - start;
}

function type(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

window.measures = {
  shown: until(() => $("#main h1") && $("#sidebar .channel")),
  usable: until(() => $(".message") && $(".composer.blank") && $("#sidebar .channel")),

  switch(number) {
    const link = $$("#sidebar .channel").filter((each) => each.textContent.includes("bench-"))[number];
    return timed(() => link.click(), () => $(`.timeline[data-channel="${link.dataset.key}"] .message`));
  },

  async send(text) {
    const field = $(".composer textarea");
    const holds = (selector) => until(() => $$(selector).at(-1)?.textContent.includes(text));
    type(field, text);
    const start = performance.now();
    field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    return (await Promise.all([holds(".outbox p"), holds(".message")])).map((end) => end - start);
  },

  choose(name) {
    const field = $(".composer textarea");
    type(field, "");
    return timed(() => type(field, `@${name}`), () => $(".chooser .name")?.textContent.startsWith(name));
  },

  search(word) {
    const isMarked = () => $$(".hit mark").some((mark) => mark.textContent.toLowerCase() === word);
    return timed(() => type($("[type=search]"), word), isMarked);
  },

  async scroll() {
    const [timeline, frames, seen] = [$(".timeline"), [], new Set()];
    let [most, last] = [0, performance.now()];
    timeline.addEventListener("region:after", () => {
      const rows = $$(".message");
      most = Math.max(most, rows.length);
      for (const row of rows) seen.add(row.dataset.key);
    });
    while (timeline.scrollTop > 0 || !$(".beginning")) {
      timeline.scrollTop -= 400;
      await new Promise(requestAnimationFrame);
      frames.push(performance.now() - last);
      last = performance.now();
    }
    return { frames, most, seen: seen.size };
  },
};
