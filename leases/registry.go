// Package leases knows who is using Lemonade, and decides when to unload its models and stop it.
package leases

// Registry holds the leases.
type Registry struct{}
