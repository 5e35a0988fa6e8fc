import { setTimeout as sleep } from 'node:timers/promises';
import type { Message } from 'ackline';
import { config, random, record } from '../member-process.js';

/** The steps of a stage run in parallel. */
const STAGES = [['reserve'], ['charge', 'label', 'notify'], ['ship']];
/** Makes a job's results too long to be stored in one piece. */
const PADDING = 'x'.repeat(400);

const worker = config.name;

async function runStep(message: Message, run: number, step: string): Promise<void> {
  record({ event: 'step-call', worker, run, step });
  const { result } = await message.step(step, async () => {
    record({ event: 'step-body', worker, run, step });
    await sleep(random.between(0, 10));
    return { result: `${worker}/${run}/${step}`, padding: PADDING };
  });
  record({ event: 'step-result', worker, run, step, result });
}

/** Runs the first `stages` of a job. It rejects only if a step does, and only once no step is under way. */
export async function runJob(message: Message, run: number, stages: number): Promise<void> {
  for (const stage of STAGES.slice(0, stages)) {
    const steps = stage.map((step) => runStep(message, run, step));
    await Promise.allSettled(steps);
    await Promise.all(steps);
    // Code between steps gives a fault the chance to strike there.
    await sleep(random.between(0, 20));
  }
}
