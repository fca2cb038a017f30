// Package connections forwards OAuth access tokens to the sidecars that were granted them.
package connections

// Forwarder keeps sidecars supplied with tokens.
type Forwarder struct{}
