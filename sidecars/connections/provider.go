package connections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/outbound"
	"gaiad/internal/plain"
)

const (
	callLimit       = 10 * time.Second
	defaultLifetime = time.Hour
	emailGrant      = "installed:email"
	microsoftURL    = "https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"
)

// provider is an issuer of tokens.
type provider struct {
	name           string
	tokenURL       string
	urlVariable    string // replaces tokenURL
	defaultTenant  string
	mailScopes     []string // what the email agent cannot work without
	blocksByPolicy bool     // its invalid_grant may be a passing block by Conditional Access
	http           *http.Client
}

var (
	googleMail    = []string{"https://www.googleapis.com/auth/gmail.modify", "https://www.googleapis.com/auth/gmail.send"}
	microsoftMail = []string{"https://graph.microsoft.com/Mail.ReadWrite", "https://graph.microsoft.com/Mail.Send"}

	// internet follows no redirect, which could carry a refresh token to another host.
	internet = &http.Client{Transport: outbound.OneShot, CheckRedirect: loopback.Client.CheckRedirect}

	providers = []provider{
		{"google", "https://oauth2.googleapis.com/token", "GAIAD_GOOGLE_TOKEN_URL", "", googleMail, false, internet},
		{"microsoft", microsoftURL, "GAIAD_MICROSOFT_TOKEN_URL", "consumers", microsoftMail, true, internet},
		{"microsoft_work", microsoftURL, "GAIAD_MICROSOFT_TOKEN_URL", "organizations", microsoftMail, true, internet},
	}
)

func (p *provider) applyOverride() error {
	override := strings.TrimSpace(os.Getenv(p.urlVariable))
	if override == "" {
		return nil
	}
	address, err := url.Parse(override)
	local := err == nil && loopback.IsHost(address.Host)
	if err != nil || address.Host == "" || (address.Scheme != "https" && (address.Scheme != "http" || !local)) {
		return fault.Errorf("%s must be an https URL, or an http one on this machine, since it is sent refresh tokens", p.urlVariable).
			Fix("correct or unset it")
	}
	p.tokenURL = override
	return nil
}

// required lists the scopes without which a grant is of no use.
func (p provider) required(grantID string) []string {
	if grantID == emailGrant {
		return p.mailScopes
	}
	return nil
}

var (
	// errRevoked is the one answer that shows a refresh token to be dead.
	errRevoked = errors.New("the sign-in has expired or was revoked")
	// errBlocked is that answer from a provider that may yet accept the token, as from another network.
	errBlocked = errors.New("refuses the sign-in")
)

// exchange trades a refresh token for an access token. Its errors hold no secret.
func (p provider) exchange(ctx context.Context, app application, refreshToken string) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, p.http), callLimit)
	defer cancel()
	config := oauth2.Config{ClientID: app.ID, ClientSecret: app.Secret, Endpoint: oauth2.Endpoint{
		TokenURL: strings.ReplaceAll(p.tokenURL, "{tenant}", url.PathEscape(app.Tenant)), AuthStyle: oauth2.AuthStyleInParams,
	}}
	issued, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	if err == nil {
		return issued, nil
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach %s: %w; gaiad keeps trying", p.name, failure.Err)
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return nil, fmt.Errorf("%s answered with no usable access token; gaiad keeps trying", p.name)
	}
	reason, _, _ := strings.Cut(refusal.ErrorCode+" "+refusal.ErrorDescription, "\n") // Microsoft's further lines are trace ids
	for _, secret := range []string{refreshToken, app.Secret} {
		if secret != "" {
			reason = strings.NewReplacer(secret, "[secret]", url.QueryEscape(secret), "[secret]").Replace(reason)
		}
	}
	reason = plain.Line(plain.Cut(cmp.Or(strings.TrimSpace(reason), "it gave no reason"), 300))
	if refusal.Response.StatusCode == http.StatusBadRequest && refusal.ErrorCode == "invalid_grant" {
		if p.blocksByPolicy {
			return nil, fmt.Errorf("%s %w (%s); gaiad keeps trying, and if this lasts, %s", p.name, errBlocked, reason, reconnect)
		}
		return nil, fmt.Errorf("%w (%s)", errRevoked, reason)
	}
	return nil, fmt.Errorf("%s answered %d (%s); gaiad keeps trying", p.name, refusal.Response.StatusCode, reason)
}
