package preview

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/loopback"
)

const accessLimit = 30 * time.Second

// Daemon is the user's running daemon, with its own token.
type Daemon struct {
	URL, Token string
	PID        int
}

// AccessRequest asks the daemon for Access that lasts as long as a process. It names nothing to run.
type AccessRequest struct {
	Name string `json:"name"` // shown in the model queue
	PID  int    `json:"pid"`
}

// Access is a port that serves one preview the model slot and the model server, and the token for it.
type Access struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

func (d Daemon) requestAccess(ctx context.Context, wanted AccessRequest) (access Access, err error) {
	ctx, cancel := context.WithTimeout(ctx, accessLimit)
	defer cancel()
	body, _ := json.Marshal(wanted) // a string and a number
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL+"/host/v1/previews", bytes.NewReader(body))
	if err != nil {
		return access, err
	}
	request.Header.Set("Authorization", "Bearer "+d.Token)
	response, err := loopback.Client.Do(request)
	if err != nil {
		return access, fault.Errorf("cannot reach the daemon: %w", err).Fix("run `gaiad status`")
	}
	defer response.Body.Close()
	var answer struct {
		Access
		Detail string `json:"detail"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return access, fault.Errorf("the running daemon (pid %d) cannot serve a preview", d.PID).Fix("replace it with `gaiad restart`")
	case response.StatusCode != http.StatusOK:
		return access, fmt.Errorf("the daemon refused the preview with %s: %s", response.Status, answer.Detail)
	}
	return answer.Access, err
}
