// Package contract tells which parts of the agents' HTTP contract an agent serves.
package contract

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"gaiad/internal/loopback"
	"gaiad/internal/version"
)

// Features are known by the flagship's numbers. The email agent's mean the same only up to this one.
const emailSharesUpTo = "2.12"

// What the built-in agent adds to the contract.
const (
	PhaseRetract = "retract"          // of a status: the tokens so far were reasoning
	KindOverflow = "context_overflow" // of an error: the conversation leaves no room for an answer
)

const (
	probeLimit = 20 * time.Second
	maxReply   = 64 << 10
)

// Speaks reports whether an agent that claims an apiVersion thereby claims what the flagship added in since.
func Speaks(agent, claimed, since string) bool {
	if agent == "email" && version.Compare(since, emailSharesUpTo) > 0 {
		return false
	}
	return version.Compare(claimed, since) >= 0
}

// CheckTools refuses a list that cannot be the names of tools. A pattern is refused too, since it would match nothing.
func CheckTools(names []string) error {
	const maxTools, maxName = 64, 128
	if len(names) > maxTools {
		return fmt.Errorf("at most %d tools can be allowed", maxTools)
	}
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:/", r)
	}
	for _, name := range names {
		if name == "" || len(name) > maxName || strings.ContainsFunc(name, foreign) {
			return fmt.Errorf("%.64q is not a tool's name, such as write_file", name)
		}
	}
	return nil
}

// ServesRunRoute reports whether an agent has the route query/{run_id}/verb. A 404 may be about
// the run or the route, so it is compared with the answer for a route that no agent has.
func ServesRunRoute(ctx context.Context, baseURL, token, agent, verb string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	status, reply, err := post(ctx, baseURL, token, "/v1/"+agent+"/query/"+uuid.NewString()+"/"+verb)
	switch {
	case err != nil, status == http.StatusMethodNotAllowed, status == http.StatusNotImplemented:
		return false, err
	case status != http.StatusNotFound:
		return true, nil
	}
	_, noRoute, err := post(ctx, baseURL, token, "/v1/"+agent+"/no-such-route")
	return err == nil && reply != noRoute, err
}

// post sends an empty object, and returns the reply without any mention of the path.
func post(ctx context.Context, baseURL, token, path string) (status int, reply string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+path, strings.NewReader("{}"))
	if err != nil {
		return 0, "", err
	}
	request.Close = true // a refusal may leave the body unread
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := loopback.Client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return response.StatusCode, strings.ReplaceAll(string(body), path, ""), err
}
