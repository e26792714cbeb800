// Package clientip finds the address of a request's client.
//
// The peer is whoever opened the connection. If a [Resolver] trusts the peer as a
// proxy, it looks for the client in a forwarding header. Each proxy appends an
// entry to that header, so the resolver reads the entries from the right until it
// finds one that is not a trusted proxy. This is called the walk, and a [Stop] says
// why it ended. The result is a [Client], which a [Context] carries to the handlers
// below.
//
// This code runs on every request, so it avoids allocating.
package clientip
