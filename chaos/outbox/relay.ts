import { connect } from 'ackline';
import { startRelay } from 'ackline/postgres';
import { config, serve } from '../member-process.js';
import { openPool } from './bank.js';

const relay = await startRelay(await connect(config.redis), openPool(config.postgres));

serve({ isHealthy: async () => relay.health().healthy, finish: () => relay.close() });
