// Narrows the cards and pins of failures to those of one verdict, type or kind of road user.

class Filters {
  // `redraw` is called when cards have changed.
  constructor(form, entries, redraw) {
    Object.assign(this, { form, redraw, entries: entries.filter(({ traits }) => traits.verdict) });
    if (!form) return;
    form.onchange = () => this.apply();
    form.onreset = () => setTimeout(() => this.apply());
  }

  get wanted() {
    return [...(this.form?.querySelectorAll("select") ?? [])].filter(({ value }) => value);
  }

  admits({ traits }) {
    return !traits.verdict || this.wanted.every(({ name, value }) => traits[name].includes(value));
  }

  // A card stands for all collisions of its group, and a pin for those at its place. Each shows the worst that is admitted.
  apply() {
    const admitted = this.entries.filter((entry) => this.admits(entry));
    for (const element of document.querySelectorAll("[data-failure]")) {
      const { failure, where } = element.dataset;
      const entry = admitted.find((each) => each.number === Number(failure) && (!where || each.where === where));
      element.toggleAttribute("hidden", !entry);
      if (entry) this.show(element, entry);
    }
    const isNarrowed = this.wanted.length > 0;
    for (const section of document.querySelectorAll(".filtered")) {
      section.hidden = !section.querySelector("[data-failure]:not([hidden])");
      for (const more of section.querySelectorAll(".more")) more.open = more.classList.toggle("unfolded", isNarrowed);
    }
    const groups = (entries) => new Set(entries.map(({ number }) => number)).size;
    this.form.querySelector("[type=reset]").hidden = !isNarrowed;
    this.form.querySelector("output").textContent = isNarrowed
      ? `${groups(admitted)} of ${groups(this.entries)} groups, ${admitted.length} of ${this.entries.length} collisions` : "";
    this.redraw();
  }

  show(element, entry) {
    element.classList.replace(element.dataset.tone, entry.tone);
    element.dataset.tone = entry.tone;
    (element.querySelector("h3 a") ?? element).setAttribute("href", `#${entry.anchor}`);
    for (const text of element.querySelectorAll("[data-says]")) {
      text.textContent = entry[text.dataset.says] ?? "";
      text.hidden = !entry[text.dataset.says];
    }
    for (const canvas of element.querySelectorAll("canvas")) canvas.dataset.anchor = entry.anchor;
  }
}
