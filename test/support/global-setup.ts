import { cacheFolder } from './cache.js';

/** Runs in Vitest's own process, so that the processes of all test files inherit one cache. */
export default () => void cacheFolder();
