# A Redis on which Ackline's default `publish` works, and whose data outlives the container: docker compose up -d
services:
  redis:
    image: redis:7
    command: redis-server --appendonly yes --appendfsync always --maxmemory 2gb --maxmemory-policy noeviction
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - data:/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  data:
