package models

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"gaiad/broker"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

func usedAt(name string, lastUse int) modelserver.LoadedModel {
	return modelserver.LoadedModel{Name: name, LastUse: json.RawMessage(fmt.Sprint(lastUse))}
}

// watch gives the rules the same reading at each check for a length of time.
func watch(r *idleRules, length time.Duration, kept []string, loaded ...modelserver.LoadedModel) {
	if r.now.IsZero() {
		r.observe(time.Now(), loaded, kept)
	}
	for range length / idleCheckEvery {
		r.observe(r.now.Add(idleCheckEvery), loaded, kept)
	}
}

func TestIdleRules(t *testing.T) {
	limits := func(name string) time.Duration {
		return map[string]time.Duration{"chat": 15 * time.Minute, "embed": 5 * time.Minute, "never": 0}[name]
	}
	wantExpired := func(t *testing.T, r *idleRules, kept []string, want string) {
		t.Helper()
		testkit.Equal(t, "expired", fmt.Sprint(r.expired(kept, limits)), want)
	}
	t.Run("each model has its own time", func(t *testing.T) {
		r, all := &idleRules{}, []modelserver.LoadedModel{usedAt("chat", 1), usedAt("embed", 1), usedAt("never", 1)}
		watch(r, 5*time.Minute-idleCheckEvery, nil, all...)
		wantExpired(t, r, nil, "[]")
		testkit.Equal(t, "the time left", r.deadlines(limits)["embed"].Sub(r.now), idleCheckEvery)
		testkit.Equal(t, "models with a deadline", len(r.deadlines(limits)), 2)
		watch(r, idleCheckEvery, nil, all...)
		wantExpired(t, r, nil, "[embed]")
		watch(r, 10*time.Minute, nil, all...)
		wantExpired(t, r, nil, "[chat embed]")
		wantExpired(t, r, []string{"chat"}, "[embed]")
	})
	t.Run("use of one model restarts only its time", func(t *testing.T) {
		r := &idleRules{}
		watch(r, 14*time.Minute, nil, usedAt("chat", 1), usedAt("embed", 1))
		watch(r, time.Minute, nil, usedAt("chat", 1), usedAt("embed", 2))
		wantExpired(t, r, nil, "[chat]")
	})
	t.Run("a long answer and a suspend are not idle time", func(t *testing.T) {
		r, busy := &idleRules{}, usedAt("embed", 1)
		busy.Busy = true
		watch(r, time.Hour, nil, busy)
		watch(r, 5*time.Minute, nil, usedAt("embed", 1))
		r.observe(r.now.Add(8*time.Hour), []modelserver.LoadedModel{usedAt("embed", 1)}, nil)
		wantExpired(t, r, nil, "[]")
	})
	t.Run("a kept model comes back when its replacement is quiet, unless that is kept", func(t *testing.T) {
		r, kept := &idleRules{}, []string{"chat"}
		server := broker.Survey{Kinds: map[string]broker.Kind{"chat": {Pool: "llm"}, "other": {Pool: "llm"}}, Loaded: []broker.Loaded{{Name: "other"}}}
		watch(r, quietTime-idleCheckEvery, kept, usedAt("other", 1))
		testkit.Equal(t, "displaced at first", fmt.Sprint(r.displaced()), "[]")
		watch(r, idleCheckEvery, kept, usedAt("other", 2))
		testkit.Equal(t, "displaced", fmt.Sprint(r.displaced()), "[chat]")
		testkit.Equal(t, "while the other is used", fmt.Sprint(r.roomFor("chat", kept, server)), "[] false")
		watch(r, quietTime, kept, usedAt("other", 2))
		testkit.Equal(t, "once it is quiet", fmt.Sprint(r.roomFor("chat", kept, server)), "[other] true")
		testkit.Equal(t, "if both are kept", fmt.Sprint(r.roomFor("chat", []string{"chat", "other"}, server)), "[] false")
		server.Places = map[string]int{"llm": 2}
		testkit.Equal(t, "with a place free", fmt.Sprint(r.roomFor("chat", kept, server)), "[] true")
	})
}
