package grpclimit

import (
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"
)

// metadataOf returns the response headers that gRPC can carry, and has a use for.
func metadataOf(header http.Header) metadata.MD {
	md := make(metadata.MD, len(header))
	for name, values := range header {
		key, ok := metadataKey(name)
		if !ok {
			continue
		}
		// A client ends the call on a value that isn't valid. grpc encodes binary ones itself.
		if strings.HasSuffix(key, "-bin") || !slices.ContainsFunc(values, isUnprintable) {
			md[key] = values
		}
	}
	return md
}

// metadataKey returns the key for a header, and whether the header should be sent.
func metadataKey(name string) (key string, ok bool) {
	// The usual names are spared an allocation each.
	switch name {
	case "X-Ratelimit-Limit":
		return "x-ratelimit-limit", true
	case "X-Ratelimit-Remaining":
		return "x-ratelimit-remaining", true
	case "X-Ratelimit-Reset":
		return "x-ratelimit-reset", true
	case "Retry-After":
		return "retry-after", true
	case "Cache-Control", "Content-Type":
		return "", false
	}
	key = strings.ToLower(name)
	return key, isValidKey(key) && !isOnlyForHTTP(key)
}

// isOnlyForHTTP reports whether a header is about an HTTP body, cache, browser or connection.
func isOnlyForHTTP(key string) bool {
	switch key {
	case "connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
		"age", "date", "etag", "expires", "last-modified", "pragma", "vary",
		"location", "x-content-type-options":
		return true
	}
	return strings.HasPrefix(key, "content-") || strings.HasSuffix(key, "cache-control")
}

func isValidKey(key string) bool {
	for _, c := range []byte(key) {
		isAlphanumeric := 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
		if !isAlphanumeric && c != '-' && c != '_' && c != '.' {
			return false
		}
	}
	return key != ""
}

func isUnprintable(value string) bool {
	for _, c := range []byte(value) {
		if c < ' ' || c > '~' {
			return true
		}
	}
	return false
}
