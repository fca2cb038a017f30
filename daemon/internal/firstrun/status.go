package firstrun

import (
	"cmp"
	"maps"
	"slices"

	"gaiad/client"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/lemonade/setup"
)

// SetupStatus describes the latest run, and the single downloads since. Before any, it has only its state.
type SetupStatus struct {
	State setup.State `json:"state"` // idle, running, verifying, ready, failed or cancelled
	*Progress
}

// Progress is the rest of a status. GAIA's terminal UI cannot read a fraction in place of a count.
type Progress struct {
	Text           string                 `json:"text"`
	Error          *string                `json:"error"`
	Command        string                 `json:"command"` // the `gaiad init` that does the same
	LogTail        []string               `json:"log_tail"`
	ChatModel      *string                `json:"chat_model"`
	Models         []ModelProgress        `json:"models"`
	Overall        OverallProgress        `json:"overall"`
	Tests          []setup.TestEvent      `json:"tests"`
	ModelFailed    bool                   `json:"model_failed"` // a download has failed in this run
	Components     map[string]setup.State `json:"components"`
	ComponentKinds map[string]string      `json:"component_kinds"` // transient or other, for one that has failed
	Steps          []SetupStep            `json:"steps"`
	Percent        *int                   `json:"percent"`
	Problem        *SetupProblem          `json:"problem"`
	Logs           map[string][]string    `json:"logs"` // by stage: check, download and test

	SkipChatModel   bool `json:"skip_chat_model"`
	GAIALemonade    bool `json:"gaia_lemonade"`
	ServerOnly      bool `json:"server_only"`
	UpgradeEmbedded bool `json:"upgrade_embedded"`
}

// ModelProgress is how one model stands.
type ModelProgress struct {
	ID            string      `json:"id"`
	Roles         []setup.Job `json:"roles"`
	State         setup.State `json:"state"` // queued, downloading, verifying, ready, failed, skipped, cancelled or unchecked
	Error         *string     `json:"error"`
	ErrorKind     *string     `json:"error_kind"`
	CanRetry      bool        `json:"can_retry"`
	BeforeGB      float64     `json:"downloaded_before_gb"`
	BytesDone     int64       `json:"bytes_done"`
	BytesTotal    int64       `json:"bytes_total"`
	Speed         int64       `json:"speed_bps"`
	ETA           *int64      `json:"eta_s"`
	RetryingUntil *int64      `json:"retrying_until"` // Unix seconds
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
	Key    string      `json:"key"`
	Label  string      `json:"label"`
	Detail string      `json:"detail"`
	Status setup.State `json:"status"` // pending, active, done, failed or cancelled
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
		LogTail: []string{}, Models: []ModelProgress{}, Tests: []setup.TestEvent{}, Steps: []SetupStep{},
		Components: map[string]setup.State{}, ComponentKinds: map[string]string{},
		Logs: map[string][]string{"check": {}, "download": {}, "test": {}},
	}
}

// row returns a model's row, which it adds if need be.
func (p *Progress) row(id string) *ModelProgress {
	i := slices.IndexFunc(p.Models, func(row ModelProgress) bool { return modelid.Same(row.ID, id) })
	if i < 0 {
		i, p.Models = len(p.Models), append(p.Models, ModelProgress{ID: id, Roles: []setup.Job{}})
	}
	return &p.Models[i]
}

func (p *Progress) addRow(m setup.Model, chat string, state setup.State) {
	*p.row(m.ID) = ModelProgress{
		ID: m.ID, Roles: setup.Roles(m, chat), State: state,
		BeforeGB: float64(m.PartialBytes) / 1e9, BytesDone: m.Bytes - m.PendingBytes(), BytesTotal: m.Bytes,
	}
}

func (p *Progress) addPlan(plan setup.Plan) {
	p.Models, p.ChatModel = []ModelProgress{}, plain.OrNull(plan.Chat)
	for _, m := range plan.Models {
		if m.Downloaded {
			p.addRow(m, plan.Chat, setup.Verifying)
		} else {
			p.addRow(m, plan.Chat, setup.Queued)
		}
	}
	for _, m := range plan.Skipped {
		p.addRow(m, plan.Chat, setup.Skipped)
	}
}

// settle ends a row's download.
func (m *ModelProgress) settle(state setup.State) {
	m.State, m.Speed, m.ETA, m.RetryingUntil, m.CanRetry = state, 0, nil, nil, state == setup.Cancelled
	if state == setup.Verifying || state == setup.Ready {
		m.BytesDone = m.BytesTotal
	}
}

func (m *ModelProgress) fail(message, kind string) {
	m.settle(setup.Failed)
	m.Error, m.ErrorKind, m.CanRetry = &message, &kind, kind != string(modelserver.PathTooLong)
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
		if row.State == setup.Failed {
			overall.Failed++
		}
		if row.State != setup.Skipped {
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

// downloadFailureKind is the kind that the error was given where it arose, in the words of GAIA's setup screens.
func downloadFailureKind(err error) string {
	return cmp.Or(client.KindOf(err), string(modelserver.OtherFailure))
}
