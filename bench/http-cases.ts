import type { Case } from './report.js';
import { withServer } from './server.js';

/** The bare side stores nothing, whereas Ackline's shares the machine with a Redis. */
function beside(trial: 'forward' | 'gateway', what: string, isDurable: boolean): Case {
  return {
    name: isDurable ? `${trial}-durable` : trial,
    title: `${what}, 100 in flight, ${isDurable ? 'appendfsync always' : 'no persistence'}`,
    units: { rate: 'messages/s', node: 'µs of Node CPU each' },
    variants: {
      Ackline: () => withServer({ isDurable }, (run) => run(trial, { isBare: false })),
      'bare HTTP': () => withServer({}, (run) => run(trial, { isBare: true })),
    },
  };
}

export const HTTP_CASES: Case[] = [true, false].flatMap((isDurable) => [
  beside('forward', 'Signed forwarding, against a bare client that posts from memory', isDurable),
  beside(
    'gateway',
    'Publishes through the gateway with a token, against a bare server that parses and answers',
    isDurable,
  ),
]);
