// Package custody keeps agents' memory, transcripts and audit trail.
package custody

// Store is the custody of one home.
type Store struct{}
