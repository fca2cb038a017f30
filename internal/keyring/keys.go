package keyring

import (
	"encoding/json"
	"errors"
	"strings"
)

// GAIA's names for the API keys.
const (
	ServerKey    = "secret:lemonade_api_key" // of the saved external server
	FireworksKey = "secret:fireworks_api_key"
	GatewayKey   = "secret:gateway:amd" // read it with ParseGateway
)

// formerNames are those of the items in which earlier releases of gaiad kept the keys.
var formerNames = map[string]string{ServerKey: "lemonade_api_key", FireworksKey: "fireworks_api_key", GatewayKey: "gateway:amd"}

// gatewayRecordSince is the first GAIA that is taken to read a record. Earlier ones would send all of it as the key.
const gatewayRecordSince = "0.27.0"

// Gateway is the gateway's key, and the one address that may be sent it.
type Gateway struct {
	Key     string `json:"key"`
	BaseURL string `json:"base_url"` // empty for a bare key
}

// ParseGateway reads a record, and takes whatever is not a JSON object for a bare key.
func ParseGateway(stored string) (Gateway, error) {
	if !strings.HasPrefix(strings.TrimSpace(stored), "{") || !json.Valid([]byte(stored)) {
		return Gateway{Key: stored}, nil
	}
	var record Gateway
	if json.Unmarshal([]byte(stored), &record) != nil || record.Key == "" || record.BaseURL == "" {
		return record, errors.New("the stored record of the gateway lacks its key or its address")
	}
	return record, nil
}

// Record is the text to store.
func (g Gateway) Record() string {
	g.BaseURL = strings.TrimRight(g.BaseURL, "/")
	text, _ := json.Marshal(g)
	return string(text)
}

// TakesGatewayRecords reports whether a record may be stored. If not, the installed GAIA needs a bare key.
func (s Store) TakesGatewayRecords() bool { return !s.gaiaPredates(gatewayRecordSince) }
