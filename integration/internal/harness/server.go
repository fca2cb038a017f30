package harness

import "gaiad/internal/testkit"

// WorksWith sets a home up with an address as a person would give it, and asks in both ways.
func (s *Scratch) WorksWith(address, answer string) {
	s.T.Helper()
	s.Must("init", "--minimal", "--yes", "--lemonade-url", address)
	testkit.Equal(s.T, "ask's answer", s.Must("ask", "Say hello"), answer+"\n")
	s.Must("schedule", "add", "--name", "tea", "--cron", "0 0 1 1 *", "--prompt", "Say hello")
	testkit.Equal(s.T, "a schedule's answer", s.Must("schedule", "run", "tea"), answer+"\n")
}
