package conversation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/internal/clock"
)

// busyLimit is how long a turn waits for the one before it. The flagship goes on after its answer, to extract memories.
const busyLimit = time.Minute

// agentSession is the state that an agent keeps between turns, such as its loaded skills and its system prompt.
type agentSession struct {
	seed       string // empty until the first turn
	hasHistory bool   // the agent may hold earlier turns
}

func newSession() agentSession { return agentSession{seed: uuid.NewString()} }

// sessionFor is a turn's session_id. A single question gets one only for decisions, which an agent awaits only in a session.
func (c *Conversation) sessionFor(ctx context.Context, r *run, history []client.Message) string {
	continues := c.options.IsApp || c.options.Session != ""
	if !r.agent.Speaks("2.12") || (!continues && !r.takesDecisions) {
		return ""
	}
	if c.agentSession.seed == "" {
		c.agentSession = c.firstSession(ctx)
	}
	if len(history) == 0 && c.agentSession.hasHistory { // given no history, the flagship would go on with the one that it has
		c.agentSession = newSession()
	}
	c.agentSession.hasHistory = len(history) > 0
	digest := sha256.Sum256([]byte(c.agentSession.seed + "\n" + c.options.Model)) // a kept agent may not change its model
	return fmt.Sprintf("gaiad-%x", digest[:16])
}

// firstSession is the same for every command that continues a named conversation, until that is erased.
func (c *Conversation) firstSession(ctx context.Context) agentSession {
	name, began := c.options.Session, c.began
	if name != "" && began == 0 && c.daemon.AddToConversation(ctx, name) == nil {
		created, _ := c.daemon.Conversation(ctx, name) // a fault shows when the answer is stored
		began = created.Began
	}
	if began == 0 {
		return newSession()
	}
	return agentSession{seed: fmt.Sprint(began, " ", name), hasHistory: c.began != 0}
}

// followWhenFree sends the query again while the agent says that its session is busy, and in the end leaves that session.
func (c *Conversation) followWhenFree(ctx context.Context, r *run, query client.Query) error {
	for began := time.Now(); ; {
		err := r.follow(ctx, query)
		if client.StatusOf(err) != http.StatusConflict || query.SessionID == "" || r.begun {
			return err
		}
		if time.Since(began) > busyLimit {
			c.user.Note("The agent is still busy with an earlier turn, so this one begins without the skills that it had loaded.")
			c.agentSession = newSession()
			query.SessionID = c.sessionFor(ctx, r, query.Context)
			return r.follow(ctx, query)
		}
		if time.Since(began) > time.Second {
			r.progress("Waiting for the agent to finish its last turn")
		}
		if err := clock.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}
