package testkit

import (
	"strings"
	"sync"
)

// Buffer collects output that a test reads while it is still being written.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Has reports whether part has been written.
func (b *Buffer) Has(part string) bool { return strings.Contains(b.String(), part) }
