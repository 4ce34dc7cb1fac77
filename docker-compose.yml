# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up -d --scale worker=2

x-service: &service
  build: .
  restart: unless-stopped
  init: true # reaps the children of a process that was killed
  stop_grace_period: 45s
  depends_on:
    database:
      condition: service_healthy
  env_file: # the later one wins, and `environment` beats both
    - path: compose.env
    - path: .env
      required: false
  environment:
    BOP_PORT: "8000"
    BOP_CONFIG: /etc/bop-audit.toml
  volumes:
    # In the short form, a bare name such as bop.toml would be taken for a named volume.
    - type: bind
      source: ${BOP_CONFIG:-./examples/bop-audit.toml}
      target: /etc/bop-audit.toml
      read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=bop]
      interval: 2s
      retries: 30

  api:
    <<: *service
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - ${BOP_PUBLISH:-127.0.0.1:8000}:8000

  worker:
    <<: *service
    command: [worker]
    healthcheck:
      disable: true # the image's check asks the API, which a worker does not run

volumes:
  database:
