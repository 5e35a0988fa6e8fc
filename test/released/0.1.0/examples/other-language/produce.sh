#!/bin/sh
# Any client that can XADD is a producer. Here it is redis-cli.
set -eu
redis() { redis-cli -u "${REDIS_URL:-redis://127.0.0.1:6379}" "$@"; }

# A plain entry: its fields become the message's data, as text.
redis XADD events '*' user_id 123 action login

# An envelope: JSON data, an id of your own, and a key that keeps this user's events in order.
redis XADD events '*' ackline 1 id event-2 key user-123 data '{"user_id":123,"action":"logout"}'
