// Package hub installs agents from GAIA's hub.
package hub

// Installer installs, upgrades and removes the agents of one home.
type Installer struct{}
