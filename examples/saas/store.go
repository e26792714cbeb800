package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
	"github.com/ratelimit/ratelimit/redisstore"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

const namespace = "saas"

// openStore returns the store that the flags name.
func openStore(redisAddr, sqlitePath string) (ratelimit.Store, error) {
	switch {
	case redisAddr != "" && sqlitePath != "":
		return nil, errors.New("pass -redis or -sqlite, not both")

	case redisAddr != "":
		options, err := redis.ParseURL(demo.RedisURL(redisAddr))
		if err != nil {
			return nil, err
		}
		return redisstore.New(redis.NewClient(options), namespace), nil

	case sqlitePath != "":
		db, err := openSQLite(sqlitePath)
		if err != nil {
			return nil, err
		}
		return sqlitestore.New(context.Background(), db, namespace)

	default:
		return ratelimit.NewMemoryStore(), nil
	}
}

func openSQLite(path string) (*sql.DB, error) {
	return sql.Open("sqlite", path+"?_busy_timeout=5000&_journal_mode=WAL&_synchronous=NORMAL")
}
