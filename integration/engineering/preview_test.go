package engineering

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/engineering/preview"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func (d *developer) previewStatus(id string) preview.Status {
	return harness.Parse[preview.Status](d.t, d.do("preview", "status", id, "--json").Body)
}

func (d *developer) awaitPreviewEnd(id string) (status preview.Status) {
	testkit.Eventually(d.t, "the preview has ended", func() bool {
		status = d.previewStatus(id)
		return !status.Running
	})
	return status
}

// candidate is a running preview, and the test's way to act with its environment.
type candidate struct {
	*developer
	id, worktree string
	leader       proc.Process
	getenv       func(string) string
}

// startCandidate runs a shell script from a worktree in which it is not committed.
func startCandidate(d *developer, script string) *candidate {
	harness.OnlyOn(d.t, "the candidate is a shell script", "linux", "darwin")
	d.do("setup")
	c := &candidate{developer: d}
	c.id, c.worktree = d.jobWithWorktree(d.connect("claude"))
	testkit.WriteFile(d.t, filepath.Join(c.worktree, "run.sh"), script+"\necho ready\nwhile :; do sleep 600; done\n")
	c.start()
	return c
}

func (c *candidate) start() {
	c.t.Cleanup(func() { c.Run(verb("preview", "stop", c.id)...) })
	status := harness.Parse[preview.Status](c.t, c.do("preview", "start", c.id, "--json", "--", "sh", "run.sh", c.Program).Body)
	testkit.Eventually(c.t, "the candidate is ready", func() bool { return strings.Contains(testkit.ReadFile(c.t, status.Log), "ready") })
	c.leader = c.Process(status.Runs[len(status.Runs)-1].PID)
	var err error
	c.getenv, err = c.leader.Getenv()
	testkit.Check(c.t, err)
}

func (c *candidate) request(method, path, body string) *http.Request {
	return harness.NewRequest(c.t, method, c.getenv("GAIA_MODEL_BROKER_URL")+path, c.getenv("GAIA_MODEL_BROKER_TOKEN"), body)
}

func (c *candidate) call(method, path, body string) harness.Reply {
	c.t.Helper()
	return harness.Send(c.t, c.request(method, path, body))
}

func (c *candidate) awaitClosedPort() {
	testkit.Eventually(c.t, "the preview's port is closed", func() bool {
		_, _, err := loopback.Get(c.t.Context(), testkit.Patience, c.getenv("GAIA_MODEL_BROKER_URL"), "")
		return loopback.IsDialError(err)
	})
}

// members counts the live processes that have a preview's home.
func (c *candidate) members() (count int) {
	for process := range c.Processes() {
		if getenv, err := process.Getenv(); err == nil && getenv("HOME") == c.getenv("HOME") {
			count++
		}
	}
	return count
}

func (c *candidate) supervisor() proc.Process {
	record := harness.JSONFile(c.t, filepath.Join(c.root, "previews", c.id, "runs.json"))
	return harness.Parse[proc.Process](c.t, record.Field("supervisor"))
}

func TestEngineeringPreview(t *testing.T) {
	t.Parallel()
	each(t, "stop ends an orphan and a daemon of the candidate's own, and not the user's", func(t *testing.T, d *developer) {
		const offline = "GAIA_HUB_URL=http://127.0.0.1:1 GAIA_LEMONADE_RELEASE_URL=http://127.0.0.1:1 GAIA_SYSTEM_LEMONADE_URL=http://127.0.0.1:1"
		c := startCandidate(d, `(sleep 600 &); `+offline+` "$1" start`)
		daily := d.Process(d.Record().PID)
		own := harness.JSONFile(t, filepath.Join(c.getenv("HOME"), ".gaia", "host", "instance.json"))
		ownDaemon := d.Process(harness.Parse[int](t, own.Field("pid")))
		testkit.Equal(t, "it has a daemon of its own", ownDaemon != daily && c.members() >= 4, true)
		d.Fails(1, verb("preview", "start", c.id, "--", "true"), "is running", "preview stop "+c.id)
		testkit.Contains(t, d.do("preview", "stop", c.id).Body, "stopped")
		testkit.Equal(t, "processes left", c.members(), 0)
		testkit.Equal(t, "the user's daemon lives", daily.Alive(), true)
	})
	each(t, "each run records its own commit and whether the tree was dirty", func(t *testing.T, d *developer) {
		c := startCandidate(d, "")
		base := d.git(c.worktree, "rev-parse", "HEAD")
		d.do("preview", "stop", c.id)
		fix := d.commit(c.worktree, "agent.py", "limit = 2\n")
		c.start()
		var runs []string
		for _, run := range d.previewStatus(c.id).Runs {
			runs = append(runs, fmt.Sprint(run.Revision, " ", run.Commit, " ", run.Dirty, " ", run.Outcome))
		}
		testkit.Equal(t, "runs", strings.Join(runs, ", "), "1 "+base+" true stopped, 2 "+fix+" false ")
		d.do("status", c.id).WantFields("previews", "[]", "revision", "4")
	})
	each(t, "it has none of the user's paths or secrets", func(t *testing.T, d *developer) {
		d.Setenv("GAIA_CONFIG_DIR="+d.Paths.Root, "GH_TOKEN=the-user's", "PYTHON_KEYRING_BACKEND=off")
		c := startCandidate(d, "")
		own := d.previewStatus(c.id).Home
		testkit.Equal(t, "homes", c.getenv("HOME")+c.getenv("GAIA_HOME"), own+filepath.Join(own, ".gaia"))
		testkit.Equal(t, "inherited", c.getenv("GAIA_CONFIG_DIR")+c.getenv("GH_TOKEN"), "")
		testkit.Equal(t, "credential store", c.getenv("PYTHON_KEYRING_BACKEND"), "keyring.backends.null.Keyring")
		testkit.Contains(t, d.Must(verb("preview", "start", "--help")...), "not a sandbox")
	})
	each(t, "it ends with its supervisor, and with the daemon", func(t *testing.T, d *developer) {
		c := startCandidate(d, "(sleep 600 &)")
		d.Kill(c.supervisor().PID)
		testkit.Eventually(t, "the tree has ended", func() bool { return c.members() == 0 })
		c.awaitClosedPort()
		c.start()
		d.Must("stop")
		runs := d.awaitPreviewEnd(c.id).Runs
		testkit.Equal(t, "outcomes", runs[0].Outcome+", "+runs[1].Outcome, "its supervisor was killed, the daemon stopped")
		testkit.Equal(t, "processes left", c.members(), 0)
	})
	each(t, "clean keeps it while it runs, and then deletes its home", func(t *testing.T, d *developer) {
		c := startCandidate(d, `rm run.sh; mkdir -p "$HOME/cache/a"; chmod 500 "$HOME/cache"`)
		d.do("revoke", c.id)
		testkit.Contains(t, d.do("clean", "--yes").Body, "its preview is running")
		d.do("preview", "stop", c.id)
		testkit.Contains(t, d.do("clean", "--yes").Body, "Deleted "+c.id)
		testkit.Equal(t, "previews", namesIn(filepath.Join(d.root, "previews")), "")
	})
	each(t, "without a worktree or a program it starts nothing", func(t *testing.T, d *developer) {
		d.Fails(1, verb("preview", "start", d.share("claude"), "--", "git"), "has no worktree")
		d.do("setup")
		id, _ := d.jobWithWorktree(d.connect("claude"))
		d.Fails(1, verb("preview", "start", id, "--", "./missing"), "cannot run the preview", "missing")
		d.Fails(2, verb("preview", "start", id), "-- COMMAND")
		testkit.Equal(t, "a daemon or a record", testkit.Exists(d.Paths.Host) || testkit.Exists(filepath.Join(d.root, "previews")), false)
	})
}

func TestEngineeringPreviewCredential(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t)
	server := d.InstallLemonade(harness.PinnedLemonade)
	c := startCandidate(d, "")
	holder := "preview:" + c.id[:8]
	chat := func() *http.Request {
		return harness.NewRequest(t, "POST", c.getenv("LEMONADE_BASE_URL")+"/chat/completions", c.getenv("LEMONADE_API_KEY"),
			`{"model": "tiny-a", "messages": [{"role": "user", "content": "Hello"}]}`)
	}
	attempt := harness.OpenAIApp{S: d.Scratch}.Attempt
	takeSlot := func() client.Grant {
		return harness.Parse[client.Grant](t, c.call("POST", harness.LeasePath, `{"model": "tiny-a", "priority": "interactive"}`).Want(200).Body)
	}

	t.Run("its lease is background, whatever it asks for", func(t *testing.T) {
		grant := takeSlot()
		testkit.Equal(t, "grant", grant.Holder+" "+string(grant.Priority), holder+" background")
		harness.Send(t, chat()).Want(200, "Hello from model A")
		c.call("POST", harness.LeasePath+"/"+grant.LeaseID+"/release", "").Want(200)
	})
	t.Run("a request without a lease queues too", func(t *testing.T) {
		release, asked, answered := d.TakeSlot(`{"model": "daily", "name": "the user"}`), server.Count(harness.ChatRequest), make(chan harness.Reply)
		go func() { answered <- attempt(chat()) }()
		waiter := d.AwaitSlotQueue("the user", 1).Waiting[0]
		testkit.Equal(t, "waiter", waiter.Holder+" "+string(waiter.Priority), holder+" background")
		testkit.Equal(t, "chats while it waits", server.Count(harness.ChatRequest), asked)
		release()
		(<-answered).Want(200, "Hello from model A")
		d.AwaitSlotQueue("", 0)
	})
	t.Run("it opens nothing else", func(t *testing.T) {
		for _, path := range []string{"/host/v1/status", "/host/v1/schedules", "/host/v1/models", "/v1/gaia/health", "/host/v1/previews"} {
			attempt(c.request("GET", path, "")).Want(404)
		}
		for _, path := range []string{"/host/v1/status", "/host/v1/models/queue", "/api/v1/health", "/v1/gaia/health"} {
			attempt(harness.NewRequest(t, "GET", d.Record().URL()+path, c.getenv("LEMONADE_API_KEY"), "")).Want(401)
		}
		attempt(harness.NewRequest(t, "GET", c.getenv("LEMONADE_BASE_URL")+"/health", "", "")).Want(401)
		for _, path := range []string{"unload", "delete", "pull", "chat/completions/../../unload"} {
			c.call("POST", "/api/v1/"+path, `{"model_name": "tiny-a"}`).Want(403, "preview")
		}
		c.call("GET", "/api/v1/health", "").Want(200)
	})
	t.Run("the route that makes it wants a name and a live process", func(*testing.T) {
		d.Call("POST", "/host/v1/previews", `{"name": "a b", "pid": 1}`).Want(422, "name")
		d.Call("POST", "/host/v1/previews", `{"name": "a"}`).Want(422, "pid")
	})
	t.Run("it ends at stop, and frees the slot", func(t *testing.T) {
		takeSlot()
		d.do("preview", "stop", c.id)
		testkit.Equal(t, "it is still answered", attempt(chat()).Status == 200, false)
		c.awaitClosedPort()
		d.AwaitSlotQueue("", 0)
	})
}
