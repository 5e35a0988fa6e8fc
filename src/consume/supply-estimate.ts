/** After a short answer the estimate grows slowly, since each extra message that is read waits in a key's queue. */
const CAUTIOUS_GROWTH = 1.125;
/** After so many full answers in a row, the estimate doubles with each. */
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
