package gpumemory

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"net/http"
	"path/filepath"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// GPUPending is a change that has been recorded.
type GPUPending struct {
	SettingGB  float64  `json:"setting_gb"`
	PreviousGB *float64 `json:"previous_setting_gb"`
	Source     string   `json:"source"` // apply, revert or guided
	RecordedAt string   `json:"recorded_at"`
	State      string   `json:"state"` // restart_required, took_effect or not_applied
}

// record is GAIA's gpu_memory.json, which its Agent UI shares.
type record struct {
	OS         string           `json:"os"`
	SettingGB  *float64         `json:"setting_gb"`
	PreviousGB *float64         `json:"previous_setting_gb"`
	Source     string           `json:"source"`
	RecordedAt string           `json:"recorded_at"`
	Epoch      float64          `json:"recorded_at_epoch"`
	Pages      *int64           `json:"pages"`
	Linux      *json.RawMessage `json:"linux"` // what GAIA needs to undo a change of its own
	Dismissed  bool             `json:"dismissed,omitempty"`
}

func recordPath(paths home.Paths) string { return filepath.Join(paths.Root, "gpu_memory.json") }

// readRecord returns the zero value if there is none.
func readRecord(paths home.Paths) (r record, err error) {
	err = textfile.ReadJSON(recordPath(paths), &r)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return record{}, nil
	case err == nil && r.SettingGB == nil:
		err = errors.New(recordPath(paths) + " has no setting_gb")
	}
	if err != nil {
		return r, fault.Errorf("%w", err).Fix("correct or delete the file")
	}
	return r, nil
}

func (r record) state(s split, booted time.Time) string {
	target := *r.SettingGB
	reached := math.Abs(s.current-target) <= 1
	if s.system == "windows" && r.PreviousGB != nil { // it offers only some sizes
		if target > *r.PreviousGB {
			reached = s.current >= target-1
		} else {
			reached = s.current >= target-1 && s.current <= max(target+1, inWholeGiB(target)*hardware.GBPerGiB+0.01)
		}
	}
	switch {
	case !booted.After(clock.Time(r.Epoch)):
		return "restart_required"
	case reached:
		return "took_effect"
	}
	return "not_applied"
}

// Describe has steps for the setting asked for, unless that is nil.
func Describe(paths home.Paths, machine hardware.Machine, asked *float64) (GPUMemory, error) {
	s, err := splitOf(machine)
	if reason, ok := errors.AsType[notApplicable](err); ok {
		return unsupported(string(reason)), nil
	}
	var target float64
	if err == nil && asked != nil {
		target, err = *asked, s.checkRange(*asked)
	}
	if err != nil {
		return GPUMemory{}, err
	}
	r, err := readRecord(paths)
	if err != nil {
		return GPUMemory{}, err
	}
	d := s.describe(target)
	if r.SettingGB != nil && !r.Dismissed {
		booted, _ := proc.BootTime() // unknown reads as no restart yet
		d.Pending = &GPUPending{*r.SettingGB, r.PreviousGB, r.Source, r.RecordedAt, r.state(s, booted)}
	}
	return GPUMemory{
		Applies: true, ShowInSetup: d.RecommendedGB != nil, OS: s.system, Method: "guided",
		MethodReason: "gaiad changes no system setting itself", Details: d,
	}, nil
}

// Record notes a setting that the user is making by hand.
func Record(paths home.Paths, machine hardware.Machine, setting float64) error {
	s, err := splitOf(machine)
	if _, ok := errors.AsType[notApplicable](err); ok {
		return fault.New(http.StatusConflict, "there is no GPU memory to set: %w", err)
	}
	if err == nil {
		err = s.checkRange(setting)
	}
	if err != nil {
		return err
	}
	earlier, err := readRecord(paths)
	if err != nil {
		return err
	}
	now := time.Now()
	r := record{
		OS: s.system, SettingGB: &setting, PreviousGB: new(tenths(s.current)), Source: "guided",
		RecordedAt: now.UTC().Format(time.RFC3339), Epoch: clock.Seconds(now), Linux: earlier.Linux,
	}
	if s.system == "linux" {
		r.Pages = new(pagesOf(setting))
	}
	return safefile.WriteJSON(recordPath(paths), r)
}

// Dismiss stops reporting the recorded change, and keeps what GAIA needs to undo one of its own.
func Dismiss(paths home.Paths) error {
	r, err := readRecord(paths)
	switch {
	case err != nil:
		return err
	case r.Source != "apply" && r.Linux == nil:
		return safefile.Remove(recordPath(paths))
	}
	r.Dismissed = true
	return safefile.WriteJSON(recordPath(paths), r)
}
