module github.com/ratelimit/ratelimit/examples/authproxy

go 1.26.0

require (
	github.com/redis/go-redis/v9 v9.24.1
	github.com/ratelimit/ratelimit v0.0.0-00010101000000-000000000000
	github.com/ratelimit/ratelimit/redisstore v0.0.0-00010101000000-000000000000
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/time v0.16.0 // indirect
)

replace (
	github.com/ratelimit/ratelimit => ../../
	github.com/ratelimit/ratelimit/redisstore => ../../redisstore
)
