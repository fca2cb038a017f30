// Package lessee takes and renews a slot lease as GAIA's agents do, for tests that go on when that fails.
package lessee

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/clock"
	"gaiad/internal/loopback"
)

const (
	queueSilence = 30 * time.Second // the daemon sends an update every 2 s
	callLimit    = 10 * time.Second
)

var errQueueSilent = fmt.Errorf("gaiad said nothing about the model queue for %s", queueSilence)

// Hold waits for the slot, and renews it until release is called. ctx bounds the wait only.
func Hold(ctx context.Context, daemon instance.Record, request client.SlotRequest) (grant client.Grant, release func(), err error) {
	grant, err = acquire(ctx, daemon, request)
	if err != nil {
		return grant, nil, err
	}
	call := func(ctx context.Context, verb string) error {
		ctx, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		reply, err := post(ctx, daemon, "/"+grant.LeaseID+"/"+verb, nil)
		if err != nil {
			return err
		}
		defer reply.Close()
		_, err = io.Copy(io.Discard, reply)
		return err
	}
	held, letGo := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		keepRenewing(held, clock.Duration(grant.RenewIntervalSeconds), func() error { return call(held, "renew") })
	}()
	return grant, func() {
		letGo()
		<-done
		_ = call(context.WithoutCancel(ctx), "release") // a lease that is not released expires
	}, nil
}

func post(ctx context.Context, daemon instance.Record, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, daemon.URL()+"/host/v1/models/lease"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+daemon.Token)
	response, err := loopback.Client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		detail, _ := io.ReadAll(response.Body)
		return nil, &client.Error{Status: response.StatusCode, Detail: string(detail)}
	}
	return response.Body, nil
}

func acquire(ctx context.Context, daemon instance.Record, request client.SlotRequest) (client.Grant, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(queueSilence, func() { cancel(errQueueSilent) })
	defer silence.Stop()
	body, _ := json.Marshal(struct {
		client.SlotRequest
		Stream    bool `json:"stream"`
		Renewable bool `json:"renewable"`
	}{request, true, true})
	reply, err := post(ctx, daemon, "", body)
	if err != nil {
		return client.Grant{}, err
	}
	defer reply.Close()
	return readGrant(reply, func(client.QueueUpdate) { silence.Reset(queueSilence) })
}

// keepRenewing stops once the lease is lost. The work goes on regardless, as in GAIA's clients.
func keepRenewing(ctx context.Context, interval time.Duration, renew func() error) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if refusal, ok := errors.AsType[*client.Error](renew()); ok && refusal.Status < http.StatusInternalServerError {
			return
		}
	}
}

func readGrant(stream io.Reader, onQueued func(client.QueueUpdate)) (client.Grant, error) {
	for lines := json.NewDecoder(stream); ; {
		var line json.RawMessage
		if err := lines.Decode(&line); err != nil {
			return client.Grant{}, fmt.Errorf("the wait for the model was cut off: %w", err)
		}
		var frame struct {
			Event  string `json:"event"`
			Status int    `json:"status"`
			Detail string `json:"detail"`
			client.QueueUpdate
		}
		if err := json.Unmarshal(line, &frame); err != nil {
			return client.Grant{}, fmt.Errorf("cannot read the model queue's reply: %w", err)
		}
		switch frame.Event {
		case "queued":
			onQueued(frame.QueueUpdate)
		case "error":
			return client.Grant{}, &client.Error{Status: frame.Status, Detail: frame.Detail}
		case "granted", "": // an older daemon sends the bare grant
			var grant client.Grant
			err := json.Unmarshal(line, &grant)
			return grant, err
		}
	}
}
