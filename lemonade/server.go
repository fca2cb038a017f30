// Package lemonade owns GAIA's embedded model server: its files, its process and its API.
package lemonade

// Server is the embedded Lemonade of one home.
type Server struct{}
