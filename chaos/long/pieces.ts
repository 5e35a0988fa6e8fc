import { CLOCK_FAULTS } from '../clock-faults.js';

export const TOPOLOGIES = ['standalone', 'sentinel', 'cluster'] as const;

/** Messages cost processor time and faults cost waiting, so pieces of both kinds run side by side. */
export const KINDS = {
  messages: {
    count: 24,
    atOnce: 1,
    messages: 381_000,
    faults: 10,
    // A clock that can be set slows Redis.
    args: ['--mix', 'bulk', '--rate', '2200', '--except', CLOCK_FAULTS.join()],
  },
  faults: { count: 36, atOnce: 2, messages: 24_000, faults: 49, args: ['--rate', '100'] },
};
export type Kind = keyof typeof KINDS;

/** One run of the command, with servers, a seed, a time limit and a ledger of its own. */
export interface Piece {
  number: number;
  kind: Kind;
  topology: (typeof TOPOLOGIES)[number];
  messages: number;
  faults: number;
  args: string[];
}

/** Any stretch of five has two pieces of messages and three of faults, so that it keeps the machine evenly busy. */
function listPieces(): Piece[] {
  const pieces = Object.entries(KINDS).flatMap(([kind, { count, messages, faults, args }]) =>
    Array.from({ length: count }, (_, index) => {
      const topology = TOPOLOGIES[index % TOPOLOGIES.length] as Piece['topology'];
      return { place: index / count, piece: { kind: kind as Kind, topology, messages, faults, args } };
    }),
  );
  return pieces.sort((a, b) => a.place - b.place).map(({ piece }, index) => ({ number: index + 1, ...piece }));
}

export const PIECES: Piece[] = listPieces();

/** Reads a list such as `1-10,14`. */
export function choosePieces(list: string): Piece[] {
  const ranges = list.split(',').map((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    const [from, to] = [Number(first), Number(last)];
    if (from >= 1 && from <= to && to <= PIECES.length) return { from, to };
    throw new Error(`Give numbers from 1 to ${PIECES.length}, as in 1-10,14.`);
  });
  return PIECES.filter(({ number }) => ranges.some(({ from, to }) => from <= number && number <= to));
}
