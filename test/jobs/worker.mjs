// A worker process. Its argument is a plan: url, journal, topic and job, which names one of the jobs below.
import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, DeadLetter } from 'ackline';

const { url, journal, topic, job } = JSON.parse(process.argv[2]);

const write = (entry) => appendFileSync(journal, `${JSON.stringify({ pid: process.pid, ...entry })}\n`);
const die = () => process.kill(process.pid, 'SIGKILL');

function freeze() {
  write({ event: 'frozen' });
  process.kill(process.pid, 'SIGSTOP');
}

function dieOnce(event) {
  if (readFileSync(journal, 'utf8').includes(event)) return;
  write({ event });
  die();
}

const charge = (message) =>
  message.step('charge', ({ idempotencyKey }) => {
    write({ event: 'charge', idempotencyKey });
    return { cents: 500 };
  });

const refund = ({ steps }, { reason }) => write({ event: 'refund', steps, reason });

const jobs = {
  export: {
    async handle(message) {
      for (let page = message.checkpoint?.page ?? 0; page < 200; page++) {
        write({ page });
        await sleep(15);
        await message.save({ page: page + 1 });
      }
      return 'exported';
    },
  },
  diesInStep: {
    async handle(message) {
      const charged = await charge(message);
      await message.step('ship', ({ idempotencyKey }) => {
        write({ event: 'ship', idempotencyKey, charged });
        dieOnce('died');
      });
    },
  },
  freezes: {
    async handle(message) {
      await message.step('freeze', () => process.pid).then((pid) => pid === process.pid && freeze());
      await charge(message).finally(() => write({ event: 'ended' }));
    },
  },
  poison: { handle: (message) => charge(message).then(die), onDead: refund },
  diesInOnDead: {
    handle: (message) => charge(message).then(() => Promise.reject(new DeadLetter('Out of stock'))),
    onDead(message, failure) {
      dieOnce('died');
      refund(message, failure);
    },
  },
  poisonOnDead: { handle: () => Promise.reject(new DeadLetter('Out of stock')), onDead: die },
  poisonMiddleware: {
    middleware: ({ target }, next) => (target === 'onDead' ? die() : next()),
    handle: () => Promise.reject(new DeadLetter('Out of stock')),
    onDead: refund,
  },
};

const bus = await connect({ url, durability: 'unchecked' });
process.once('SIGTERM', () => bus.close({ timeout: 400 }).then(() => process.exit(0)));
const { handle, onDead, middleware } = jobs[job];
if (middleware) bus.use({ handle: middleware });
await bus.subscribe(topic, 'main', handle, { onDead, lease: job === 'export' ? '30s' : '1s' });
process.send({ subscribed: true });
