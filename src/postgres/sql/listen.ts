// What a relay runs in order to hear of commits. The writers' half is `ackline.announce`, in
// migrations.ts, which has the same channel and the same lock.

import { SECOND } from '../../util/units.js';

/** The server ends the session of a relay that has been silent for this long, so that it cannot fill the queue. */
export const LONGEST_SILENCE = 30 * SECOND;

const SETTINGS = {
  idle_session_timeout: LONGEST_SILENCE,
  tcp_user_timeout: LONGEST_SILENCE,
  statement_timeout: LONGEST_SILENCE,
  lock_timeout: 0,
  default_transaction_isolation: 'read committed',
};

/** How many more connections the server, the role and the database all allow. */
export const FREE_CONNECTIONS = `
  SELECT least(
    current_setting('max_connections')::integer - current_setting('superuser_reserved_connections')::integer
      - (SELECT count(datid) FROM pg_stat_activity),
    (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user)
      - (SELECT count(*) FROM pg_stat_activity WHERE usename = session_user),
    (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
      - (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database())
  )::text AS free`;

export const SERVER_PROCESS = 'SELECT pg_catalog.pg_backend_pid()::pg_catalog.text AS pid';

/** It skips settings that the server lacks. */
export const LISTEN = `
  SET search_path = pg_catalog, pg_temp;
  SELECT count(set_config(key, value, false))::text
  FROM json_each_text('${JSON.stringify(SETTINGS)}') WHERE current_setting(key, true) IS NOT NULL;
  LISTEN ackline_outbox`;

/** Writers notify only while some session has this lock. */
export const TAKE_LISTENER_LOCK = "SELECT FROM pg_advisory_lock_shared(hashtext('ackline.listening'), 0)";

export const HEARTBEAT = 'SELECT';
