import { setTimeout as sleep } from 'node:timers/promises';
import type { MixName } from './delivery/mix.js';
import type { Effect, Recorder } from './ledger.js';
import type { Member } from './member.js';
import { Random } from './random.js';

/** Breaks something and mends it. It returns an effect if it may make messages run twice. */
export type Fault = (random: Random) => Promise<Effect | undefined> | Promise<void>;
export type Faults = Record<string, Fault>;

/** One run, as the command line asks for it. */
export interface Plan {
  seed: string;
  /** The least number of messages, and their pace a second. */
  messages: number;
  rate: number;
  mix: MixName;
  faults: number;
  /** The names of the faults to choose from. Default: all. */
  only?: string[];
  /** The names of faults to leave out. */
  except?: string[];
  ledger: string;
  report(progress: string): void;
}

interface MendedFault {
  name: string;
  mendedAt: number;
}

export const allows = ({ only, except }: Plan, fault: string): boolean =>
  (only?.includes(fault) ?? true) && !except?.includes(fault);

/** Runs one fault after another. Each is over once every member has recovered from it. */
export async function runSchedule(
  plan: Plan,
  faults: Faults,
  fleet: Member[],
  record: Recorder,
  beforeEach?: (index: number, previous?: MendedFault) => Promise<void>,
): Promise<void> {
  const names = Object.keys(faults).filter((name) => allows(plan, name));
  if (names.length === 0 && plan.faults > 0)
    throw new Error(`--only names no fault of this run: ${Object.keys(faults).join(', ')}`);

  let previous: MendedFault | undefined;
  for (const [index, name] of new Random(plan.seed).deal(names, plan.faults).entries()) {
    const random = new Random(`${plan.seed}/fault ${index}`);
    await sleep(random.between(150, 500));
    await beforeEach?.(index, previous);
    plan.report(`fault ${index + 1} of ${plan.faults}: ${name}`);
    const from = Date.now();
    const effect = (await (faults[name] as Fault)(random)) ?? undefined;
    const mendedAt = Date.now();
    await Promise.all(fleet.map((member) => member.recovered()));
    record({ event: 'fault', name, from, mendedAt, effect });
    previous = { name, mendedAt };
  }
}
