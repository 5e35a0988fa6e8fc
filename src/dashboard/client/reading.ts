import { useEffect, useState } from 'preact/hooks';
import { type ApiError, get, type Wire } from './api.js';

const RETRY = 2000;
/** A repeated reading that takes longer than this no longer counts as live. */
const LATE = 4000;
/** A request that hangs is given up, so that the next can be made. One that is made only once may be a long scan. */
const GIVE_UP = { repeated: 15_000, once: 120_000 };

/** Something that was asked of the server. The last value stays through errors, so show `isStale` beside it. */
export interface Reading<T> {
  value?: T;
  error?: ApiError;
  /** When `value` arrived. */
  readAt?: number;
  isLoading: boolean;
  /** The last attempt failed, or a repeated one is overdue. */
  isStale: boolean;
  /** Reads it again now. */
  refresh(): void;
}

interface Repeats {
  /** Milliseconds between loads. Default: it loads once. */
  every?: number;
  /** It loads again when this changes, and shows the old value meanwhile. */
  revision?: unknown;
}

type State<T> = Omit<Reading<T>, 'refresh'>;

const UNREAD = { isLoading: true, isStale: false };

/** Loads what `name` stands for, and tries again while the fault is not the request's own. */
export function useReading<T>(
  name: string,
  load: (signal: AbortSignal) => Promise<T>,
  repeats: Repeats = {},
): Reading<T> {
  const { every, revision } = repeats;
  const [state, setState] = useState<State<T> & { name?: string }>(UNREAD);
  const [asked, setAsked] = useState(0);
  useEffect(() => {
    const unmounted = new AbortController();
    let timer: number | undefined;
    const update = (changes: Partial<State<T>>): void =>
      setState((old) => ({ ...(old.name === name ? old : UNREAD), ...changes, name }));
    const run = async (): Promise<void> => {
      if (every) timer = window.setTimeout(update, LATE, { isStale: true });
      const result: Partial<State<T>> = await load(
        AbortSignal.any([unmounted.signal, AbortSignal.timeout(every ? GIVE_UP.repeated : GIVE_UP.once)]),
      ).then(
        (value) => ({ value, error: undefined, readAt: Date.now() }),
        (error: ApiError) => (error.status === 404 ? { value: undefined, error } : { error }),
      );
      if (unmounted.signal.aborted) return;
      clearTimeout(timer);
      update({ ...result, isLoading: false, isStale: result.error !== undefined });
      const wait = every ?? (result.error?.isOutage && RETRY);
      if (wait) timer = window.setTimeout(run, wait);
    };
    update({ isLoading: true });
    run();
    return () => {
      unmounted.abort();
      clearTimeout(timer);
    };
  }, [name, revision, asked]);
  return { ...(state.name === name ? state : UNREAD), refresh: () => setAsked((times) => times + 1) };
}

export const useGet = <T>(url: string, repeats?: Repeats): Reading<Wire<T>> =>
  useReading(url, (signal) => get<T>(url, signal), repeats);
