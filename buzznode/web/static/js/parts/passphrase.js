// A new passphrase is typed twice: a slip in it would lock the file for good.

/** @param {HTMLElement} pair */
export function mount(pair) {
  const [first, second] = pair.querySelectorAll("input");
  const compare = () => second.setCustomValidity(first.value === second.value ? "" : "The two passphrases differ.");
  pair.addEventListener("input", compare);
  compare();
}
