import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { certificate } from '../support/certificate.js';
import { Resource } from '../support/cleanup.js';

/** How a service differs from a stock Redis, in ways that no setting of the server can imitate. */
export interface Rules {
  /** Accepts only TLS, with a self-signed certificate. */
  tls?: boolean;
  /** Commands, such as `'wait'` or `'client list'`, that are answered as unknown. */
  blocked?: string[];
  /** Commands that a client may send and a script may not. */
  blockedInScripts?: string[];
  /** A script must be given a key. */
  needsKeys?: boolean;
  mostArguments?: number;
  /** The most entries that one consumer of a stream may have pending. */
  mostPending?: number;
  /** `CONFIG GET` works, and knows none of the settings that Ackline asks for. */
  hidesSettings?: boolean;
  /** Lua patterns for the names of the fields that `INFO` leaves out. */
  hiddenInfo?: string[];
}

type Command = (Buffer | string)[];

const sha1 = (source: Buffer | string) => createHash('sha1').update(source).digest('hex');
const evaluate = (source: string, ...args: Command): Command => ['eval', source, '0', ...args];
const refuse = (message: string) => evaluate('return redis.error_reply(ARGV[1])', message);

/** Lua that gives the script after it a `redis` table of its own, which applies the rules. */
const sandbox = ({ blockedInScripts = [], mostPending, hiddenInfo = [] }: Rules) => `
local server, blocked = redis, { ${blockedInScripts.map((name) => `${name.toUpperCase()} = true`).join(', ')} }
local function refusal(name, _, group, consumer, _, count, _, key)
  if blocked[name] then return { err = 'ERR This Redis command is not allowed from script' } end
  local limit = ${mostPending ?? 'nil'}
  if limit and name == 'XREADGROUP' and #server.call('XPENDING', key, group, '-', '+', limit, consumer) + count > limit then
    return { err = 'ERR XReadGroup is cancelled. Pending Entries List limit per consumer is about to be reached.' }
  end
end
local function censor(name, reply)
  if name ~= 'INFO' or reply.err then return reply end
  for _, field in ipairs({ ${hiddenInfo.map((field) => `'${field}'`).join(', ')} }) do
    reply = string.gsub(reply, '%f[^\\n]' .. field .. ':.-\\n', '')
  end
  return reply
end
local redis = setmetatable({
  pcall = function(...) return refusal(...) or censor(..., server.pcall(...)) end,
  call = function(...)
    local failure = refusal(...)
    if failure then error(failure) end
    return censor(..., server.call(...))
  end,
}, { __index = server })
`;

const INFO_WITHOUT = `#!lua flags=no-writes
local info = redis.call('INFO', unpack(cjson.decode(ARGV[1])))
for i = 2, #ARGV do info = string.gsub(info, '%f[^\\n]' .. ARGV[i] .. ':.-\\n', '') end
return info`;

/** The first command in the bytes and where it ends, if all of it is there. */
function parse(bytes: Buffer): [Buffer[], number] | undefined {
  let at = 0;
  const readLength = () => {
    const end = bytes.indexOf('\r\n', at);
    if (end < 0) return Infinity;
    const length = Number(bytes.toString('latin1', at + 1, end));
    at = end + 2;
    return length;
  };
  const words: Buffer[] = [];
  for (const count = readLength(); words.length < count; at += 2) {
    const length = readLength();
    if (at + length + 2 > bytes.length) return undefined;
    words.push(bytes.subarray(at, at + length));
    at += length;
  }
  return [words, at];
}

const encode = (command: Command) =>
  Buffer.concat(
    [`*${command.length}\r\n`, ...command.flatMap((word) => [`$${Buffer.byteLength(word)}\r\n`, word, '\r\n'])].map(
      (part) => Buffer.from(part),
    ),
  );

/** A proxy on loopback that makes a real Redis follow a service's rules. It rewrites commands, and never a reply. */
export class Gateway extends Resource {
  readonly #rules: Rules;
  readonly #listener: Server;
  readonly #clients = new Set<Socket>();
  /** The SHA-1 that the server knows each script by, since it gets them with the sandbox in front. */
  readonly #digests = new Map<string, string>();

  private constructor(port: number, rules: Rules) {
    super();
    this.#rules = rules;
    const accept = (client: Socket) => {
      const server = connect({ port, host: '127.0.0.1', noDelay: true });
      this.#clients.add(client.setNoDelay());
      pipeline(client, this.#rewriteAll.bind(this), server, client, () => {});
      client.on('end', () => server.destroy());
    };
    const { ca, keyFile } = certificate();
    this.#listener = rules.tls
      ? createTlsServer({ cert: ca, key: readFileSync(keyFile) }, accept)
      : createServer(accept);
  }

  static async start({ port }: { port: number }, rules: Rules) {
    const gateway = new Gateway(port, rules);
    await once(gateway.#listener.listen(0, '127.0.0.1'), 'listening');
    return gateway;
  }

  get port() {
    return (this.#listener.address() as AddressInfo).port;
  }

  get url() {
    return `${this.#rules.tls ? 'rediss' : 'redis'}://127.0.0.1:${this.port}`;
  }

  protected async release() {
    this.#listener.close();
    for (const client of this.#clients) client.destroy();
  }

  async *#rewriteAll(chunks: AsyncIterable<Buffer>) {
    let unread = Buffer.alloc(0);
    for await (const chunk of chunks) {
      unread = Buffer.concat([unread, chunk]);
      for (let next = parse(unread); next; next = parse(unread)) {
        unread = unread.subarray(next[1]);
        yield encode(this.#rewrite(next[0]));
      }
    }
  }

  #rewrite(command: Buffer[]): Command {
    const { blocked = [], needsKeys, mostArguments = Infinity, hidesSettings, hiddenInfo } = this.#rules;
    const [name, second] = command.slice(0, 2).map((word) => String(word).toLowerCase());
    const fullName = `${name} ${second}`;

    if (blocked.includes(name) || blocked.includes(fullName)) return refuse(`ERR unknown command '${name}'`);
    if (command.length - 1 > mostArguments) return refuse('ERR too many arguments');
    if (fullName === 'config get' && hidesSettings) return ['config', 'get', 'no-such-setting'];
    if (fullName === 'cluster slots') return evaluate(`return { { 0, 16383, { '127.0.0.1', ${this.port} } } }`);
    if (name === 'info' && hiddenInfo) {
      return evaluate(INFO_WITHOUT, JSON.stringify(command.slice(1).map(String)), ...hiddenInfo);
    }
    if (fullName === 'script load') {
      const source = String(command[2]).replace('\n', () => sandbox(this.#rules));
      this.#digests.set(sha1(command[2]), sha1(source));
      return ['script', 'load', source];
    }
    if (name !== 'evalsha') return command;
    if (needsKeys && String(command[2]) === '0') {
      return refuse('ERR Lua scripts without any input keys are not supported.');
    }
    return [name, this.#digests.get(second) ?? second, ...command.slice(2)];
  }
}
