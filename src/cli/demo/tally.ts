import { GROUPS, type Group, type Sighting } from './shop.js';

/** Compares what was confirmed with what the handlers saw. */
export class Tally {
  readonly confirmed: string[] = [];
  repeated = 0;
  readonly #ended = { billing: new Set<string>(), email: new Set<string>() };
  readonly #sightings: Sighting[] = [];

  saw(sighting: Sighting): void {
    const { group, id } = sighting;
    if (this.#ended[group].has(id)) this.repeated++;
    this.#ended[group].add(id);
    this.#sightings.push(sighting);
  }

  /** Orders that ran after a later one of their customer. */
  get outOfOrder(): number {
    const latest = new Map<string, number>();
    let count = 0;
    for (const { group, order } of this.#sightings.toSorted((a, b) => a.at - b.at)) {
      const key = `${group} ${order.customer}`;
      if (order.number < (latest.get(key) ?? 0)) count++;
      latest.set(key, order.number);
    }
    return count;
  }

  /** A dead letter or a discard, which is kept and so is not lost. */
  setAside(group: Group, id: string): void {
    this.#ended[group].add(id);
  }

  /** Confirmed orders that some group has no trace of. */
  get lost(): number {
    return this.confirmed.filter((id) => GROUPS.some((group) => !this.#ended[group].has(id))).length;
  }
}
