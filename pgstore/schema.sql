CREATE TABLE ratelimit_state (
    id         bytea       PRIMARY KEY,
    namespace  text        NOT NULL,
    policy     text        NOT NULL,
    state      bytea       NOT NULL,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 70);

CREATE INDEX ON ratelimit_state (expires_at);
