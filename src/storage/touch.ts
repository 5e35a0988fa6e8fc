import { ON_PARTITION, Script } from './script.js';
import touchLua from './touch.lua';

/** A write that changes nothing that matters, to send in front of a `WAIT`. */
export const TOUCH = new Script<unknown>(ON_PARTITION, touchLua, 'run');
