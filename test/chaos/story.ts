import { check } from '../../chaos/delivery/check.js';

/** Makes up a ledger of one group and, by default, one key, where a tenant may have two runs at once, with an event a millisecond. */
export class Story {
  entries = [];
  #now = 0;
  #runs = 0;
  #open = new Map();
  #faultBegan = 0;

  #add(event) {
    this.entries.push({ at: ++this.#now, ...event });
    return this;
  }

  wait(time) {
    this.#now += time;
    return this;
  }

  call(message, options = {}) {
    return this.#add({ event: 'publish', message, key: 'k', ...options });
  }

  publish(message, options = {}) {
    return this.call(message, options).#add({ event: 'confirm', message });
  }

  start(message, worker = 'w1', attempt = 1) {
    this.#open.set(worker, ++this.#runs);
    return this.#add({ event: 'start', worker, run: this.#runs, group: 'g', message, attempt });
  }

  end(worker = 'w1', outcome = 'handled') {
    return this.#add({ event: 'end', worker, run: this.#open.get(worker), outcome });
  }

  run(message, worker = 'w1', outcome = 'handled', attempt = 1) {
    return this.start(message, worker, attempt).end(worker, outcome);
  }

  #addStep(event, step, worker, rest = {}) {
    return this.#add({ event, worker, run: this.#open.get(worker), step, ...rest });
  }

  callStep(step, worker = 'w1') {
    return this.#addStep('step-call', step, worker);
  }

  startBody(step, worker = 'w1') {
    return this.#addStep('step-body', step, worker);
  }

  /** By default, to what the body returned in this run. */
  resolve(step, worker = 'w1', result = `${worker}/${this.#open.get(worker)}/${step}`) {
    return this.#addStep('step-result', step, worker, { result });
  }

  step(step, worker = 'w1') {
    return this.callStep(step, worker).startBody(step, worker).resolve(step, worker);
  }

  reuse(step, worker, result) {
    return this.callStep(step, worker).resolve(step, worker, result);
  }

  redrive(message) {
    return this.#add({ event: 'redrive', group: 'g', message });
  }

  letter(message) {
    return this.#add({ event: 'letter', group: 'g', message });
  }

  /** Any other event. */
  note(event: string, fields = {}) {
    return this.#add({ event, ...fields });
  }

  cancel(message, answer?: boolean) {
    this.#add({ event: 'cancel', message });
    return answer === undefined ? this : this.#add({ event: 'cancel-answer', message, answer });
  }

  /** Runs the tick of the schedule `s` at a time by the servers' clock. */
  tick(time) {
    return this.#add({ event: 'tick', message: `s@${time}`, schedule: 's', time }).run(`s@${time}`);
  }

  stepClock(by) {
    return this.#add({ event: 'clock', from: this.#now, by });
  }

  /** The worker's event loop stood still from `strike` until now. */
  starve(worker) {
    return this.#add({ event: 'starvation', worker, from: this.#faultBegan });
  }

  /** Ends a fault that has a name, and so an allowance. The fleet took `recovery` to get over it. */
  mend(name: string, effect?: object, recovery = 0) {
    const mendedAt = this.#now;
    return this.wait(recovery).#add({ event: 'fault', name, from: this.#faultBegan, mendedAt, effect });
  }

  repeat(count: number, tell: (story: this, index: number) => unknown) {
    for (let index = 0; index < count; index++) tell(this, index);
    return this;
  }

  strike() {
    this.#faultBegan = ++this.#now;
    return this;
  }

  heal(kind?: string, worker?: string) {
    return this.#add({ event: 'fault', name: 'fault', from: this.#faultBegan, effect: kind && { kind, worker } });
  }

  fault(kind?: string, worker?: string) {
    return this.strike().heal(kind, worker);
  }

  #countStored() {
    const names = (matches) => new Set(this.entries.filter(matches).map(({ message }) => message)).size;
    return names(({ event }) => event === 'confirm' || event === 'tick') - names(({ answer }) => answer);
  }

  /** By default, Redis has ended every tick, and every confirmed message that was not cancelled. */
  verdict({ settled = this.#countStored(), unsettled = 0, limits = { g: 2 } as Record<string, number> } = {}) {
    return check([...this.entries, { event: 'tally', at: this.#now, group: 'g', settled, unsettled }], ['g'], limits);
  }

  kinds(tally?: object) {
    return this.verdict(tally).violations.map(({ kind }) => kind);
  }
}
