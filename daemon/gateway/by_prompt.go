package gateway

import (
	"crypto/sha256"
	"slices"
	"sync"

	"gaiad/daemon/gateway/dialect"
)

const maxRemembered = 4096

// byPrompt remembers something about recent prompts, for the turns that begin with them.
type byPrompt[T any] struct {
	mu     sync.Mutex
	values map[[sha256.Size]byte]T
}

func (p *byPrompt[T]) remember(prompt [sha256.Size]byte, value T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil || len(p.values) >= maxRemembered {
		p.values = map[[sha256.Size]byte]T{}
	}
	p.values[prompt] = value
}

// recall returns the value of the longest start of a prompt that is known, and the pieces after it.
func (p *byPrompt[T]) recall(chain []dialect.Link) (value T, rest []dialect.Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, link := range slices.Backward(chain) {
		if value, known := p.values[link.Hash]; known {
			return value, chain[i+1:]
		}
	}
	return value, chain
}
