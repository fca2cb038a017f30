package connections

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/keyring"
)

const (
	reconnect = "connect it again with `gaia connectors`"
	slot      = "default" // that of a provider's first account, the only one that an agent is sent
)

var errNotConnected = errors.New("is not connected")

// store is the system's credential store, as package keyring offers it.
type store struct {
	get    func(ctx context.Context, name string) (string, error)
	swap   func(ctx context.Context, name, previous, next string) (bool, error)
	delete func(ctx context.Context, name string) (bool, error)
}

func storeOf(secrets keyring.Store) store { return store{secrets.Get, secrets.Replace, secrets.Delete} }

// connection is a user's sign-in with a provider, as GAIA stores it.
type connection struct {
	Email        string          `json:"account_email"`
	RefreshToken string          `json:"refresh_token"`
	Scopes       []string        `json:"scopes"`
	ConnectedAt  json.RawMessage `json:"connected_at"`
	ClientHash   string          `json:"client_id_hash"`
	Tenant       string          `json:"tenant"`

	text   string                     // as it is stored
	fields map[string]json.RawMessage // these and all others, for writing back
}

// signIn changes when the user connects again. It leaves out the refresh token, which anyone may rotate.
func (c connection) signIn() string {
	return fmt.Sprintf("%q %s %q %q", c.Email, c.ConnectedAt, c.Scopes, c.ClientHash)
}

func connectionName(provider string) string { return provider + ":" + slot }

func (s store) connection(ctx context.Context, provider string) (found connection, err error) {
	text, err := s.get(ctx, connectionName(provider))
	if errors.Is(err, keyring.ErrNotFound) {
		return found, fault.Errorf("%s %w", provider, errNotConnected).Fix("connect it with `gaia connectors`")
	}
	if err != nil {
		return found, err
	}
	if json.Unmarshal([]byte(text), &found) != nil || json.Unmarshal([]byte(text), &found.fields) != nil || found.RefreshToken == "" {
		return found, fault.Errorf("the stored connection to %s is damaged", provider).Fix(reconnect)
	}
	found.text = text
	return found, nil
}

// replace changes a connection's refresh token, or deletes the connection if next is empty.
// It leaves alone one that was removed or renewed by someone else since previous was read.
func (s store) replace(ctx context.Context, provider, previous, next string) (replaced bool, err error) {
	current, err := s.connection(ctx, provider)
	switch {
	case isStoreFault(ctx, err):
		return false, err
	case current.RefreshToken != previous:
		return false, nil
	case next == "":
		return s.delete(ctx, connectionName(provider))
	}
	current.fields["refresh_token"], _ = json.Marshal(next)
	text, _ := json.Marshal(current.fields) // with sorted keys, as GAIA writes it
	replaced, err = s.swap(ctx, connectionName(provider), current.text, string(text))
	if err == nil && !replaced {
		err = errors.New("another program changed the connection at the same moment")
	}
	return replaced, err
}

// isStoreFault tells a failure to look, which says nothing about a connection, from what a look has found.
func isStoreFault(ctx context.Context, err error) bool {
	return err != nil && (errors.Is(err, keyring.ErrUnavailable) || ctx.Err() != nil)
}

// application is the OAuth client that the user registered with a provider.
type application struct {
	ID     string `json:"client_id"`
	Secret string `json:"client_secret"`
	Tenant string `json:"tenant"`
}

// application returns the client that made the connection. Another one could only be refused, and
// that refusal would read as a revoked sign-in.
func (s store) application(ctx context.Context, p provider, made connection) (app application, err error) {
	text, err := s.get(ctx, "provider:"+p.name)
	if err == nil && json.Unmarshal([]byte(text), &app) != nil {
		return app, fault.Errorf("the stored OAuth client of %s is damaged", p.name).Fix("set it up again with `gaia connectors`")
	}
	if err != nil && !errors.Is(err, keyring.ErrNotFound) {
		return app, err
	}
	variable := "GAIA_" + strings.ToUpper(p.name) + "_CLIENT_"
	app.ID, app.Secret = cmp.Or(app.ID, os.Getenv(variable+"ID")), cmp.Or(app.Secret, os.Getenv(variable+"SECRET"))
	app.Tenant = cmp.Or(app.Tenant, p.defaultTenant)
	switch {
	case app.ID == "":
		return app, fault.Errorf("no OAuth client of %s is stored", p.name).
			Fix("set one up with `gaia connectors`, or set %sID and run `gaiad restart`", variable)
	case made.ClientHash != "" && made.ClientHash != fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(app.ID))):
		return app, fault.Errorf("%s was connected with another OAuth client than the present one", p.name).
			Fix("restore that client, or %s", reconnect)
	case made.Tenant != "" && made.Tenant != app.Tenant:
		return app, fault.Errorf("%s was connected in the tenant %q, not %q", p.name, made.Tenant, app.Tenant).
			Fix("restore that tenant, or %s", reconnect)
	}
	return app, nil
}
