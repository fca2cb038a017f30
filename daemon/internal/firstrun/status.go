package firstrun

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"gaiad/internal/hardware"
	"gaiad/internal/modelserver"
	"gaiad/internal/setupplan"
)

// The states of a run, and of its models and steps.
const (
	idle        = "idle"
	running     = "running"
	verifying   = "verifying"
	ready       = "ready"
	failed      = "failed"
	cancelled   = "cancelled"
	queued      = "queued"
	downloading = "downloading"
	skipped     = "skipped"
	unchecked   = "unchecked"
	pending     = "pending"
	active      = "active"
	done        = "done"
)

// SetupStatus describes the latest run, and the single downloads since. Before any, it has only its state.
type SetupStatus struct {
	State string `json:"state"` // idle, running, verifying, ready, failed or cancelled
	*Progress
}

// Progress is the rest of a status. GAIA's terminal UI cannot read a fraction in place of a count.
type Progress struct {
	Text           string                `json:"text"`
	Error          *string               `json:"error"`
	Command        string                `json:"command"` // the `gaiad init` that does the same
	LogTail        []string              `json:"log_tail"`
	ChatModel      *string               `json:"chat_model"`
	Models         []ModelProgress       `json:"models"`
	Overall        OverallProgress       `json:"overall"`
	Tests          []setupplan.TestEvent `json:"tests"`
	ModelFailed    bool                  `json:"model_failed"` // a download has failed in this run
	Components     map[string]string     `json:"components"`
	ComponentKinds map[string]string     `json:"component_kinds"` // transient or other, for one that has failed
	Steps          []SetupStep           `json:"steps"`
	Percent        *int                  `json:"percent"`
	Problem        *SetupProblem         `json:"problem"`
	Logs           map[string][]string   `json:"logs"` // by stage: check, download and test

	SkipChatModel   bool `json:"skip_chat_model"`
	GAIALemonade    bool `json:"gaia_lemonade"`
	ServerOnly      bool `json:"server_only"`
	UpgradeEmbedded bool `json:"upgrade_embedded"`
}

// ModelProgress is how one model stands.
type ModelProgress struct {
	ID            string          `json:"id"`
	Roles         []setupplan.Job `json:"roles"`
	State         string          `json:"state"` // queued, downloading, verifying, ready, failed, skipped, cancelled or unchecked
	Error         *string         `json:"error"`
	ErrorKind     *string         `json:"error_kind"`
	CanRetry      bool            `json:"can_retry"`
	BeforeGB      float64         `json:"downloaded_before_gb"`
	BytesDone     int64           `json:"bytes_done"`
	BytesTotal    int64           `json:"bytes_total"`
	Speed         int64           `json:"speed_bps"`
	ETA           *int64          `json:"eta_s"`
	RetryingUntil *int64          `json:"retrying_until"` // Unix seconds
}

// OverallProgress adds up the models that are not skipped.
type OverallProgress struct {
	BytesDone  int64  `json:"bytes_done"`
	BytesTotal int64  `json:"bytes_total"`
	Speed      int64  `json:"speed_bps"`
	Failed     int    `json:"failed"`
	ETA        *int64 `json:"eta_s"`
	Percent    *int   `json:"percent"`
}

// SetupStep is one of the three parts of a run.
type SetupStep struct {
	Key    string `json:"key"`
	Label  string `json:"label"`
	Detail string `json:"detail"`
	Status string `json:"status"` // pending, active, done, failed or cancelled
}

// SetupProblem is an external server that does not answer.
type SetupProblem struct {
	Kind       string `json:"kind"`
	Message    string `json:"message"`
	Start      string `json:"start"`
	UseGAIA    string `json:"use_gaia"`
	SwitchHint string `json:"switch_hint"`
}

func newProgress() *Progress {
	return &Progress{
		LogTail: []string{}, Models: []ModelProgress{}, Tests: []setupplan.TestEvent{}, Steps: []SetupStep{},
		Components: map[string]string{}, ComponentKinds: map[string]string{}, Logs: map[string][]string{"check": {}, "download": {}, "test": {}},
	}
}

// row returns a model's row, which it adds if need be.
func (p *Progress) row(id string) *ModelProgress {
	i := slices.IndexFunc(p.Models, func(row ModelProgress) bool { return hardware.SameID(row.ID, id) })
	if i < 0 {
		i, p.Models = len(p.Models), append(p.Models, ModelProgress{ID: id, Roles: []setupplan.Job{}})
	}
	return &p.Models[i]
}

func (p *Progress) addRow(m setupplan.Model, chat, state string) {
	*p.row(m.ID) = ModelProgress{
		ID: m.ID, Roles: setupplan.Roles(m, chat), State: state,
		BeforeGB: float64(m.PartialBytes) / 1e9, BytesDone: m.Bytes - m.PendingBytes(), BytesTotal: m.Bytes,
	}
}

func (p *Progress) addPlan(plan setupplan.Plan) {
	p.Models, p.ChatModel = []ModelProgress{}, setupplan.OrNull(plan.Chat)
	for _, m := range plan.Models {
		if m.Downloaded {
			p.addRow(m, plan.Chat, verifying)
		} else {
			p.addRow(m, plan.Chat, queued)
		}
	}
	for _, m := range plan.Skipped {
		p.addRow(m, plan.Chat, skipped)
	}
}

// settle ends a row's download.
func (m *ModelProgress) settle(state string) {
	m.State, m.Speed, m.ETA, m.RetryingUntil, m.CanRetry = state, 0, nil, nil, state == cancelled
	if state == verifying || state == ready {
		m.BytesDone = m.BytesTotal
	}
}

func (m *ModelProgress) fail(message, kind string) {
	m.settle(failed)
	m.Error, m.ErrorKind, m.CanRetry = &message, &kind, kind != "path_too_long"
}

func downloadFailureKind(err error) string {
	words := strings.ToLower(err.Error())
	_, fromServer := errors.AsType[*modelserver.Error](err)
	switch {
	case strings.Contains(words, "space"):
		return "disk_full"
	case strings.Contains(words, "too long"):
		return "path_too_long"
	case fromServer && modelserver.MayPass(err):
		return "network"
	}
	return "lemonade"
}

func eta(done, total, speed int64) *int64 {
	if speed <= 0 || total < done {
		return nil
	}
	return new((total - done + speed - 1) / speed)
}

// snapshot is a copy that shares nothing that will change, with the totals filled in.
func (p *Progress) snapshot() *Progress {
	copied := *p
	copied.Models, copied.Tests, copied.Steps = slices.Clone(p.Models), slices.Clone(p.Tests), slices.Clone(p.Steps)
	copied.Components, copied.ComponentKinds, copied.Logs = maps.Clone(p.Components), maps.Clone(p.ComponentKinds), maps.Clone(p.Logs)
	overall := &copied.Overall
	for _, row := range p.Models {
		if row.State == failed {
			overall.Failed++
		}
		if row.State != skipped {
			overall.BytesDone += row.BytesDone
			overall.BytesTotal += row.BytesTotal
			overall.Speed += row.Speed
		}
	}
	overall.ETA = eta(overall.BytesDone, overall.BytesTotal, overall.Speed)
	if overall.BytesTotal > 0 {
		overall.Percent = new(int(100 * min(overall.BytesDone, overall.BytesTotal) / overall.BytesTotal))
	}
	copied.Percent = cmp.Or(p.Percent, overall.Percent)
	return &copied
}
