import { type AcklineError, ConnectionError, messageOf, PermissionError, ServerError } from '../util/errors.js';

const REFUSED_LOGIN = /^(WRONGPASS|NOAUTH)/;
const REFUSED_BY_ACL = /^NOPERM|The user executing the script|ACL failure/;

/** This server is not, or is no longer, the one to ask. */
const WRONG_SERVER = /^(MOVED|READONLY|MASTERDOWN|CLUSTERDOWN)|readonly replica/;

/** The server ran nothing, and may well answer differently in a moment. */
const NOT_NOW = /^(ASK|TRYAGAIN|LOADING|BUSY|NOSCRIPT|NOREPLICAS|MISCONF|UNBLOCKED|OOM)\b/;

/** Why a server that is running may be out of reach, each with its fix. */
const FIXES: [cause: RegExp, fix: string][] = [
  [/^ERR max number of clients/, 'Close other clients, or raise maxclients.'],
  [
    /does not match certificate/,
    'Give the name in the certificate as tls.servername, or --tls-servername on the command line.',
  ],
  [
    /self.signed certificate|unable to (verify|get).* certificate/,
    'Trust its issuer with tls.ca, or --tls-ca on the command line. tls.rejectUnauthorized: false, or ' +
      '--tls-insecure, skips the check, and lets anyone on the network pose as Redis.',
  ],
];

export const refusedLogin = (server: string): PermissionError =>
  new PermissionError(`Redis at ${server} refused the login. Check the username and the password.`);

/** It takes ioredis's error, since a translated one does not tell this from a wrong password. */
export const isLoggedOut = (error: unknown): boolean =>
  /^(NOAUTH|ERR Protocol error: unauthenticated)/.test(messageOf(error));

/** ioredis's own error is not kept as the cause, since it carries the command's arguments. */
export function translate(error: unknown, server: string): AcklineError {
  const message = messageOf(error) || ((error as NodeJS.ErrnoException).code ?? 'unknown error');
  if (REFUSED_LOGIN.test(message)) return refusedLogin(server);
  if (REFUSED_BY_ACL.test(message)) return new PermissionError(`${message}. Grant it to this user with ACL SETUSER.`);
  const fix = FIXES.find(([cause]) => cause.test(message))?.[1];
  if (fix) return new ConnectionError(`Cannot reach Redis at ${server}: ${message.replace(/[.: ]+$/, '')}. ${fix}`);
  if (error instanceof Error && error.name === 'ReplyError') {
    // An unknown command is echoed with its arguments, which for AUTH is the password.
    return new ServerError(message.replace(/, with args beginning with.*/s, ''));
  }
  return new ConnectionError(`Cannot reach Redis at ${server}: ${message}`);
}

const matches = (error: unknown, pattern: RegExp): boolean =>
  error instanceof ServerError && pattern.test(error.message);

export const isWrongServer = (error: unknown): boolean => matches(error, WRONG_SERVER);
export const isOutOfMemory = (error: unknown): boolean => matches(error, /^OOM/);
/** The server serves reads, but has too few replicas for its `min-replicas-to-write`, or cannot write to its disk. */
export const isRefusingWrites = (error: unknown): boolean => matches(error, /^(NOREPLICAS|MISCONF)/);
export const isUnknownCommand = (error: unknown): boolean => matches(error, /^ERR unknown command/);
export const isLoginNeedless = (error: unknown): boolean => matches(error, /without any password configured/);
export const isUnknownScript = (error: unknown): boolean => matches(error, /^NOSCRIPT/);

/** The text names a cause other than a server that is down, so advice to start Redis would mislead. */
export const namesOtherCause = (text: string): boolean =>
  /maxclients|certificate|password function|announces/.test(text);

/** The server said no before it wrote anything, and the call is worth repeating. */
export const isRefusal = (error: unknown): boolean => isWrongServer(error) || matches(error, NOT_NOW);

/** The call is worth repeating, though it may have run. */
export const isTransient = (error: unknown): boolean => error instanceof ConnectionError || isRefusal(error);
