import { readFileSync } from 'node:fs';
import { connect } from 'ackline';

const bus = await connect({ url: 'rediss://redis.example.com:6380', tls: { ca: readFileSync('ca.pem') } });
