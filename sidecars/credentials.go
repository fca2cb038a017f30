package sidecars

import (
	"sync"

	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

// credentials identify the spawns that are alive, from before they start until they have ended.
type credentials struct {
	mu      sync.RWMutex
	byAgent map[string]issued
}

type issued struct {
	token, custodySecret string
	modelKey             string       // may be empty
	leader               proc.Process // zero until it has started
}

func (c *credentials) issue(id string, p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byAgent[id] = issued{p.token, p.custodySecret, p.modelKey, p.leader}
}

func (c *credentials) revoke(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byAgent, id)
}

func (c *credentials) owner(matches func(issued) bool) (id string, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for id, secrets := range c.byAgent {
		if matches(secrets) {
			return id, true
		}
	}
	return "", false
}

// OwnerOfToken returns the agent whose live spawn was given this launch token.
func (s *Supervisor) OwnerOfToken(token string) (id string, found bool) {
	return s.credentials.owner(func(secrets issued) bool { return secret.Equal(token, secrets.token) })
}

// OwnerOfCustodySecret returns the agent whose live spawn was given this custody secret.
func (s *Supervisor) OwnerOfCustodySecret(custodySecret string) (id string, found bool) {
	return s.credentials.owner(func(secrets issued) bool { return secret.Equal(custodySecret, secrets.custodySecret) })
}

// OwnerOfModelKey returns the agent whose live spawn was given this LEMONADE_API_KEY.
func (s *Supervisor) OwnerOfModelKey(key string) (id string, found bool) {
	return s.credentials.owner(func(secrets issued) bool { return key != "" && secret.Equal(key, secrets.modelKey) })
}

// StillRuns reports whether that very process of an agent is running.
func (s *Supervisor) StillRuns(sidecar Sidecar) bool {
	_, running := s.OwnerOfToken(sidecar.Token)
	return running
}
