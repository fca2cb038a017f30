// Package conversation is the policy that `gaiad ask` and `gaiad chat` share: which agent answers,
// what it needs and may be sent, and what is remembered between turns. It prints nothing itself.
package conversation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gaiad/client"
	"gaiad/custody"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/home"
)

// The agents that answer when none is named.
const (
	Flagship = "gaia"
	BuiltIn  = "assistant"
)

// User is the person or script that asks.
type User interface {
	// Present reports whether someone can answer Confirm and Respond.
	Present() bool
	Text(piece string)
	Reasoning(piece string)
	// Note tells of progress, or of something that the user should know.
	Note(message string)
	// Progress tells how far a download is. A total of 0 is unknown.
	Progress(done, total int64)
	// Break ends the text so far: what follows does not continue it.
	Break()
	Confirm(ctx context.Context, question string) bool
	// Respond returns the answer to the agent's own question.
	Respond(ctx context.Context, question client.RunEvent) (string, error)
	// Init sets up a home that has no model server.
	Init(ctx context.Context) error
}

// Options are the user's choices. Each may be empty.
type Options struct {
	Agent   string
	Model   string
	System  string
	Session string   // the name under which the turns are kept
	Allow   []string // tools that need no confirmation
	Images  []string // from ReadImages, for the first question
	Style   client.Style

	Name  string // how the daemon lists this client
	IsApp bool   // closing it frees the model's memory

	OnlyAnswer bool // Text gets nothing that may yet turn out to be reasoning, as a pipe cannot take it back
}

// Conversation is a series of turns with one agent. It is not safe for concurrent use.
type Conversation struct {
	options Options
	paths   home.Paths
	daemon  *client.Client
	user    User
	release func()

	history      []client.Message
	began        float64      // when the named session was begun; 0 if it is new
	agentSession agentSession // lets the agent keep its state between turns
	noServer     error        // why the model server is not ready, for an agent that may not need it
	ownServer    bool         // GAIA's own Lemonade is in use, and has answered
	earlyStart   chan error   // the outcome of startEarly, until the first turn takes it
}

// Open chooses the agent, and readies the model server. The caller closes the conversation.
func Open(ctx context.Context, paths home.Paths, daemon *client.Client, user User, options Options) (*Conversation, error) {
	elsewhere := models.IsElsewhere(paths, options.Model)
	if options.Agent == "" && elsewhere { // GAIA's agents know only its Lemonade
		options.Agent = BuiltIn
	}
	if options.Agent == "" {
		options.Agent = defaultAgent(ctx, daemon)
	}
	c := &Conversation{options: options, paths: paths, daemon: daemon, user: user, release: func() {}}
	err := cmp.Or(
		c.needBuiltIn(options.System != "", "a system prompt"), c.needBuiltIn(len(options.Images) > 0, "an image"),
		c.needBuiltIn(options.Style.Format != nil, "--format"), c.needBuiltIn(options.Style.Think != nil, "--think"),
		c.needBuiltIn(options.Style.Temperature != nil, "--temperature"))
	if err != nil {
		return nil, err
	}
	if err := c.resume(ctx); err != nil {
		return nil, err
	}
	if elsewhere { // so Lemonade stays as it is
		return c, c.SetModel(ctx, options.Model)
	}
	c.holdLease(ctx)
	c.startEarly(ctx)
	if err := c.prepare(ctx); err != nil {
		c.Close()
		return nil, err
	}
	if options.IsApp {
		_, _ = daemon.ReadAhead(ctx, "agent:"+options.Agent, c.options.Model) // without it, the first answer only begins later
	}
	return c, nil
}

func defaultAgent(ctx context.Context, daemon *client.Client) string {
	list, _ := daemon.Agents(ctx)
	if slices.ContainsFunc(list.Agents, func(agent client.Agent) bool {
		// GAIA's own daemon reports no condition, and has no assistant.
		return agent.ID == Flagship && (agent.Installed || agent.State == "running" || agent.Condition == "")
	}) {
		return Flagship
	}
	return BuiltIn
}

// needBuiltIn refuses what the agents' contract has no field for.
func (c *Conversation) needBuiltIn(wanted bool, what string) error {
	if !wanted || c.options.Agent == BuiltIn {
		return nil
	}
	return fault.Errorf("the agent %s cannot take %s", c.options.Agent, what).Fix("use --agent %s, which can", BuiltIn)
}

func (c *Conversation) holdLease(ctx context.Context) {
	hold := c.daemon.HoldLease
	if c.options.IsApp {
		hold = c.daemon.HoldAppLease
	}
	if release, err := hold(context.WithoutCancel(ctx), c.options.Name); err == nil { // without one, the model is only unloaded sooner
		c.release = release
	}
}

// Close ends the lease on the model server.
func (c *Conversation) Close() { c.release() }

// Options returns the choices as they are now.
func (c *Conversation) Options() Options { return c.options }

// History returns the turns that the next question follows.
func (c *Conversation) History() []client.Message { return c.history }

// SetSystem replaces the system prompt.
func (c *Conversation) SetSystem(prompt string) error {
	if err := c.needBuiltIn(prompt != "", "a system prompt"); err != nil {
		return err
	}
	c.options.System = prompt
	return nil
}

// Clear makes the next question the first. A named session keeps what it has.
func (c *Conversation) Clear() { c.history, c.agentSession = nil, newSession() }

// resume reads a named session. Its turns are sent as context, so any agent can take the next one.
func (c *Conversation) resume(ctx context.Context) error {
	if c.options.Session == "" {
		return nil
	}
	earlier, err := c.daemon.Conversation(ctx, c.options.Session)
	if earlier.Partial {
		c.user.Note(fmt.Sprintf("The session is long, so the agent is given only its last %d messages.", len(earlier.Messages)))
	}
	c.history, c.began = earlier.Messages, earlier.Began
	return err
}

func (c *Conversation) checkSize(question string) error {
	if c.options.Session != "" && len(question) > custody.MaxItem {
		return fault.Errorf("a question in a session is limited to %d MiB", custody.MaxItem>>20).Fix("send less, or leave out --session")
	}
	return nil
}

func (c *Conversation) remember(ctx context.Context, question, answer string) error {
	exchange := []client.Message{{Role: "user", Content: question}, {Role: "assistant", Content: answer}}
	c.history, c.options.Images = append(c.history, exchange...), nil
	if c.options.Session == "" {
		return nil
	}
	if err := c.daemon.AddToConversation(ctx, c.options.Session, exchange...); err != nil {
		return fmt.Errorf("the answer was not kept in the session: %w", err)
	}
	return nil
}

// newerHalf drops the older half of the turns, so that a few tries shorten a conversation of any length.
func newerHalf(history []client.Message) []client.Message {
	for i := (len(history) + 1) / 2; i < len(history); i++ {
		if history[i].Role == "user" {
			return history[i:]
		}
	}
	return nil
}
