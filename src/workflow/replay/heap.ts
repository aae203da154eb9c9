/** A binary heap, which gives the item with the lowest `order` first. */
export class Heap<Item extends { readonly order: number }> {
  readonly #items: Item[] = [];

  get first(): Item | undefined {
    return this.#items[0];
  }

  push(item: Item): void {
    let at = this.#items.length;
    for (let parent = (at - 1) >> 1; at > 0 && this.#orderAt(parent) > item.order; parent = (at - 1) >> 1) {
      this.#items[at] = this.#items[parent] as Item;
      at = parent;
    }
    this.#items[at] = item;
  }

  pop(): Item | undefined {
    const { first } = this;
    const last = this.#items.pop();
    if (!last || last === first) return first;
    let at = 0;
    while (true) {
      const child = this.#orderAt(2 * at + 2) < this.#orderAt(2 * at + 1) ? 2 * at + 2 : 2 * at + 1;
      if (this.#orderAt(child) >= last.order) break;
      this.#items[at] = this.#items[child] as Item;
      at = child;
    }
    this.#items[at] = last;
    return first;
  }

  #orderAt(position: number): number {
    return this.#items[position]?.order ?? Infinity;
  }
}
