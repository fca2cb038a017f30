package models

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/proc"
)

// maxDownloads is the length of the list at which further reports are refused.
const maxDownloads = 64

// downloads are those of Pull, and those that other programs run and report.
type downloads struct {
	mu      sync.Mutex // guards running, and each one's progress
	running []*download
}

type download struct {
	client.ModelDownload
	ended    chan struct{} // nil for one that is reported
	reporter proc.Process
}

// Downloads lists those in progress, oldest first.
func (m *Manager) Downloads() (list []client.ModelDownload) {
	m.downloads.mu.Lock()
	defer m.downloads.mu.Unlock()
	m.downloads.dropOrphansLocked()
	for _, running := range m.downloads.running {
		list = append(list, running.ModelDownload)
	}
	return list
}

// begin lists a download, once any other of the same model has ended.
func (d *downloads) begin(ctx context.Context, wanted client.ModelDownload) (*download, error) {
	for {
		entry, ours := d.join(wanted)
		if ours {
			return entry, nil
		}
		select {
		case <-entry.ended:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (d *downloads) join(wanted client.ModelDownload) (current *download, ours bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	same := func(other *download) bool { return other.ended != nil && modelid.Same(other.Model, wanted.Model) }
	if i := slices.IndexFunc(d.running, same); i >= 0 {
		return d.running[i], false
	}
	current = &download{ModelDownload: wanted, ended: make(chan struct{})}
	d.running = append(d.running, current)
	return current, true
}

func (d *downloads) advance(current *download, done, total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	current.DoneBytes = max(done, current.DoneBytes)
	if total > 0 {
		current.TotalBytes = total
	}
}

func (d *downloads) end(current *download) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running = slices.DeleteFunc(d.running, func(other *download) bool { return other == current })
	close(current.ended)
}

// ReportDownload adds, updates or ends the entry of a download that another process runs.
func (m *Manager) ReportDownload(report client.DownloadReport) error {
	reporter, err := proc.Find(report.PID)
	if err != nil {
		return fault.New(http.StatusUnprocessableEntity, `"pid" must be a running process: %w`, err)
	}
	d := &m.downloads
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dropOrphansLocked()
	same := func(other *download) bool { return other.reporter.PID == reporter.PID && other.Model == report.Model }
	switch i := slices.IndexFunc(d.running, same); {
	case report.Ended:
		d.running = slices.DeleteFunc(d.running, same)
	case i >= 0:
		d.running[i].ModelDownload = report.ModelDownload
	case len(d.running) >= maxDownloads:
		return fault.New(http.StatusTooManyRequests, "%d downloads are listed already", maxDownloads).Fix("wait for one to end")
	default:
		d.running = append(d.running, &download{ModelDownload: report.ModelDownload, reporter: reporter.Process})
	}
	return nil
}

func (d *downloads) dropOrphansLocked() {
	d.running = slices.DeleteFunc(d.running, func(other *download) bool { return other.ended == nil && !other.reporter.Alive() })
}
