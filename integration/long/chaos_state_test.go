//go:build long

package long

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/integration/internal/harness"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

// prepareState gives the home something to lose: a key, a schedule with options, and a custody store.
func (c *chaos) prepareState() {
	c.Must("openai", "enable")
	c.app = c.NewOpenAIApp("app")
	c.Must(harness.ScheduleArgs("tea", "--agent", "gaia")...)
	c.mustWrite("the start")
}

// stateFaults delete or replace a file under the running daemon. Where docs/guarantees.md leaves out a
// kill just afterwards, the fault lasts until the file is back.
func (c *chaos) stateFaults() map[string]func() {
	return map[string]func(){
		"lose a record of processes": func() {
			c.lose(oneOf(c, c.Paths.InHost("sidecars.json"), c.Paths.InHost("resume.json"), lemonade.StatePath(c.Paths)))
		},
		"lose a store's marker or backup": func() {
			c.lose(c.Paths.InHost(oneOf(c, "gaiad-custody.db.marker", "gaiad-schedules.db.marker", "gaiad-schedule-options.json")))
		},
		"lose the custody store": func() {
			c.mustWrite("the fault before") // a store that is not open can only be reported as damaged
			c.lose(c.Paths.InHost("gaiad-custody.db"))
			c.mustWrite("the loss of its file")
		},
		"lose a file that the daemon watches": func() {
			if c.random.IntN(2) == 0 {
				c.lose(c.Paths.InHost("instance.json")) // the next start waits for the repair or the exit
				return
			}
			c.awaitPort("the fault before") // which has read the keys
			path := c.Paths.InHost("gaiad-openai-keys.json")
			before := testkit.ReadFile(c.T, path)
			c.lose(path)
			testkit.Eventually(c.T, "the keys are written back", func() bool {
				now, _ := os.ReadFile(path)
				return string(now) == before
			})
		},
	}
}

// lose deletes a file, or renames an empty or a garbled one over it.
func (c *chaos) lose(path string) {
	content := oneOf(c, nil, []byte{}, []byte(`{"format": 1, "pid": `))
	if content == nil {
		testkit.Check(c.T, safefile.Remove(path))
	} else if err := safefile.Write(path, content); !errors.Is(err, fs.ErrNotExist) { // Lemonade's folder may be missing
		testkit.Check(c.T, err)
	}
}

// write stores a message in custody, and notes it if the daemon acknowledges it.
func (c *chaos) write(ctx context.Context, record instance.Record) error {
	text := uuid.NewString()
	err := client.New(record.URL(), record.Token).AddToConversation(ctx, "kept", client.Message{Role: "user", Content: text})
	if err == nil {
		c.acknowledged.Store(text, nil)
	}
	return err
}

// writeSlowly keeps the store small, since every stop backs it up.
func (c *chaos) writeSlowly(ctx context.Context, record instance.Record) {
	_ = c.write(ctx, record)
	time.Sleep(200 * time.Millisecond)
}

func (c *chaos) mustWrite(after string) {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	if err := c.write(ctx, c.Record()); err != nil {
		c.T.Fatalf("custody refuses a write after %s: %v", after, err)
	}
}

func (c *chaos) awaitPort(after string) {
	testkit.Eventually(c.T, "the port answers again after "+after, func() bool {
		return c.app.Attempt(c.app.ChatRequest("tiny-a", false)).Status == http.StatusOK
	})
}

// checkState looks at what is left open, then at what a new daemon finds on the disk, and returns the number of acknowledged writes.
func (c *chaos) checkState() (writes int) {
	testkit.Eventually(c.T, "no abandoned request is still open", func() bool {
		status, err := c.Client().Status(c.T.Context())
		queue := c.SlotQueue()
		return err == nil && status.RelayedTurns == 0 && queue.Active == nil && len(queue.Waiting) == 0 && c.OpenAIStatus().OpenRequests == 0
	})
	c.Must("restart")
	c.Must("custody", "verify")
	var export strings.Builder
	testkit.Check(c.T, c.Client().ExportCustody(c.T.Context(), "", &export))
	stored := map[string]bool{}
	for text := range strings.SplitSeq(export.String(), `"`) {
		stored[text] = true
	}
	for text := range c.acknowledged.Range {
		writes++
		if !stored[text.(string)] {
			c.T.Errorf("the acknowledged write %s is lost", text)
		}
	}
	testkit.Equal(c.T, "the second halves of abandoned writes", strings.Count(export.String(), "second half"), strings.Count(export.String(), "first half"))
	c.awaitPort("the last restart")
	testkit.Equal(c.T, "the schedule's agent", harness.Parse[client.Schedule](c.T, c.Must("schedule", "show", "tea", "--json")).Agent, "gaia")
	return writes
}
