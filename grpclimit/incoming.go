package grpclimit

import (
	"context"
	"hash/maphash"
	"net/http"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
)

// headerOf returns a call's metadata as headers, and its authority.
func headerOf(md metadata.MD) (header http.Header, host string) {
	header = make(http.Header, len(md))
	for key, values := range md {
		if key != ":authority" {
			// The capacity is cut, so that Header.Add can't write to the metadata's array.
			header[headerName(key)] = slices.Clip(values)
		} else if len(values) > 0 {
			host = values[0]
		}
	}
	return header, host
}

// A metadataCatcher is a context that keeps the metadata that is looked up in it, and reports none.
type metadataCatcher struct {
	context.Context
	caught metadata.MD
}

// incoming returns the metadata in ctx, which must not be changed. The copy that
// [metadata.FromIncomingContext] would make is a fifth of the cost of a call.
func (c *metadataCatcher) incoming(ctx context.Context) metadata.MD {
	c.Context = ctx
	if copied, ok := metadata.FromIncomingContext(c); ok {
		return copied // This version of grpc keeps its metadata in another form.
	}
	return c.caught
}

// Value implements context.Context.
func (c *metadataCatcher) Value(key any) any {
	value := c.Context.Value(key)
	if md, isMetadata := value.(metadata.MD); isMetadata {
		c.caught = md
		return nil
	}
	return value
}

// Calls bring the same few keys again and again, so their canonical forms are kept. Clients
// choose the keys, so there is a fixed number of slots, and long keys are left out.
const (
	nameSlots      = 4096
	longestKeyKept = 64
)

type knownName struct{ key, canonical string }

var (
	knownNames [nameSlots]atomic.Pointer[knownName]
	nameSeed   = maphash.MakeSeed()
)

// headerName is [http.CanonicalHeaderKey], which would allocate for most keys.
func headerName(key string) string {
	if len(key) > longestKeyKept {
		return http.CanonicalHeaderKey(key)
	}
	slot := &knownNames[maphash.String(nameSeed, key)%nameSlots]
	known := slot.Load()
	if known == nil || known.key != key {
		known = &knownName{key: key, canonical: http.CanonicalHeaderKey(key)}
		slot.Store(known)
	}
	return known.canonical
}
