# Mergewright with PostgreSQL. Set POSTGRES_PASSWORD, in the environment or in a .env file beside this one.
#
#   docker compose -f config/compose.yaml run --rm mergewright init
#   docker compose -f config/compose.yaml up -d
name: mergewright

services:
  mergewright:
    build:
      context: ..
      dockerfile: config/Containerfile
    environment:
      MERGEWRIGHT_DATABASE_URL: postgresql://mergewright@postgres/mergewright
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - settings:/etc/mergewright
      - data:/var/lib/mergewright
    # The engine's defaults forbid the namespaces that the sandbox is made of.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    init: true
    restart: unless-stopped
    stop_grace_period: 60s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mergewright
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mergewright]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  settings:
  data:
  database:
