import { HTTPException } from 'hono/http-exception';

/** A request that is turned down, with a reason that is safe to show to whoever sent it. */
export class Refusal extends HTTPException {
  constructor(status: HTTPException['status'], message: string) {
    super(status, { message });
  }
}
