/** Keys that limit a partition seldom change quickly, and each message too many has to be queued behind its key. */
const CAUTIOUS_GROWTH = 1.125;
/** So many full answers in a row show that the keys limit it no longer. */
const CAUTIOUS_CALLS = 16;

/** Learns how many messages one call to a partition can bring, which is few if few of its keys are free. */
export class SupplyEstimate {
  #likely: number | undefined;
  #cautiousCalls = 0;

  /** Unknown at first, and after a call that found the stream drained. */
  get likely(): number | undefined {
    return this.#likely;
  }

  note(wanted: number, got: number, isDrained: boolean): void {
    if (got < wanted) {
      this.#likely = isDrained ? undefined : got;
      this.#cautiousCalls = CAUTIOUS_CALLS;
    } else {
      const growth = this.#cautiousCalls-- > 0 ? CAUTIOUS_GROWTH : 2;
      this.#likely = Math.max(this.#likely ?? 0, Math.ceil(wanted * growth));
    }
  }
}
