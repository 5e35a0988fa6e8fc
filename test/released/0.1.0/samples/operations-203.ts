import { createServer } from 'node:http';
import { connect } from 'ackline';
import { registerMetrics } from 'ackline/metrics';
import { register } from 'prom-client';

registerMetrics(await connect());
createServer(async (_request, response) => {
  response.setHeader('content-type', register.contentType).end(await register.metrics());
}).listen(9464);
