CREATE TABLE IF NOT EXISTS customers (
	id            TEXT PRIMARY KEY,
	token         TEXT NOT NULL UNIQUE,
	plan          TEXT NOT NULL,
	tenant        TEXT NOT NULL,
	monthly_limit INTEGER NOT NULL, -- 0 suspends the account
	billing_day   DATE NOT NULL     -- any day on which a month began
);

INSERT OR IGNORE INTO customers VALUES
	('1', 'free-token',      'free', 'small',    1000, '2026-03-15'),
	('2', 'pro-token',       'pro',  'large', 2000000, '2026-01-31'),
	('3', 'pro-token2',      'pro',  'large',  500000, '2026-07-04'),
	('4', 'suspended-token', 'free', 'small',       0, '2026-05-01');
