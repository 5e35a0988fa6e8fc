import type { EraseOptions } from '../index.js';
import { type Queryable, toQuery } from '../storage/sql-client.js';
import { callback, flag, integer, listOf, type Reader, shape, text } from '../util/options.js';
import type { Authorize } from '../web/guards.js';
import { hostName, path, token } from '../web/options.js';

export type { Authorize };

/** Who may use the dashboard, and for what. */
export interface AccessOptions {
  /** A secret of 16 characters or more, which people sign in with. Default: none. */
  token?: string;
  /** The host names under which people reach it, such as `'ops.example.com'`. Default: none but `localhost`. */
  hosts?: readonly string[];
  /** Refuse everything that changes something. Default `false`. */
  readOnly?: boolean;
  /** The outbox's database, which is needed to erase in a topic that has an outbox; `false` leaves its rows. Default: none. */
  database?: EraseOptions['database'];
}

/** The options of `createDashboard`. It needs `token` or `authorize`; given both, a request must pass both. */
export interface DashboardOptions extends AccessOptions {
  /** Where it is mounted, such as `'/queues'`. Default `'/'`, which also suits a router that strips the path. */
  path?: string;
  /** Your own check of each request. Default: none. */
  authorize?: Authorize;
}

/** The options of `serveDashboard`. */
export interface ServeOptions extends AccessOptions {
  /** Default `7379`. With `0`, any free port. */
  port?: number;
  /** The address to listen on. Any but loopback needs a `token`. Default `'127.0.0.1'`. */
  host?: string;
}

/** It is checked now, so that a mistake shows at the start and not at the first erase. */
const database: Reader<EraseOptions['database']> = (value, name) =>
  value !== false && ([value].flat() as (Queryable | false)[]).filter((one) => one === false || toQuery(one, name));

const access = { token, hosts: listOf(hostName), readOnly: flag, database };

export const readDashboardOptions = shape({ ...access, path, authorize: callback<Authorize>() });
export const readServeOptions = shape({ ...access, port: integer(0, 65_535), host: text(253) });
