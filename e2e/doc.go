// Package e2e tests the library from outside: behind real proxies, through the
// examples, and against other libraries.
package e2e
