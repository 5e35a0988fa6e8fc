import { createServer } from 'node:http';
import { connect } from 'ackline';

const bus = await connect();
createServer((_request, response) => {
  const health = bus.health();
  response.writeHead(health.ok ? 200 : 503).end(JSON.stringify(health));
}).listen(8080);
process.once('SIGTERM', () => bus.close().then(() => process.exit()));
