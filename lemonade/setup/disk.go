package setup

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/modelfile"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/textfile"
)

// partialBytes adds up what broken-off downloads of a checkpoint's repository have left in Lemonade's store.
func partialBytes(store, checkpoint string) (total int64) {
	repo, _, _ := strings.Cut(checkpoint, ":")
	folder := "models--" + strings.ReplaceAll(repo, "/", "--")
	if store == "" || repo == "" || !filepath.IsLocal(folder) {
		return 0
	}
	root := filepath.Join(store, folder, "snapshots")
	snapshots, _ := os.ReadDir(root) // no folder, no download
	for _, snapshot := range snapshots {
		total += partialBytesIn(filepath.Join(root, snapshot.Name()))
	}
	return total
}

func partialBytesIn(snapshot string) (total int64) {
	files := os.DirFS(snapshot)
	add := func(name string) {
		if info, err := fs.Stat(files, name); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
	}
	var manifest struct{ Files []struct{ Name string } }
	if textfile.ReadJSON(filepath.Join(snapshot, ".download_manifest.json"), &manifest) == nil {
		for _, file := range manifest.Files {
			add(file.Name)
			add(file.Name + ".partial")
		}
		return total
	}
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(name, ".partial") {
			add(name)
		}
		return nil
	})
	return total
}

// Disk is where models are stored, and the room there.
type Disk struct {
	Path   string
	Free   *int64 // in bytes; nil if unknown
	Source string // lemonade, local or ""
}

// Disk is Lemonade's figure, or without one that of the Hugging Face cache, unless the server is elsewhere.
func (s Survey) Disk() Disk {
	if storage := s.Machine.Storage; storage.Free != nil {
		return Disk{storage.Path, storage.Free, "lemonade"}
	}
	user, err := os.UserHomeDir()
	if err != nil || (s.Server.External && s.Machine.Host == nil) {
		return Disk{}
	}
	cache := modelfile.HuggingFaceCache(user)
	for folder := cache; ; folder = filepath.Dir(folder) { // it may not exist yet
		if free, err := proc.FreeDisk(folder); err == nil {
			return Disk{cache, &free, "local"}
		}
		if folder == filepath.Dir(folder) {
			return Disk{}
		}
	}
}

// LowDisk is the refusal of downloads that do not fit, which the user may overrule.
type LowDisk struct {
	Confirmation
	NeedGB   float64  `json:"need_gb"` // of all that is pending
	FreeGB   float64  `json:"free_gb"`
	FreeUpGB float64  `json:"free_up_gb"`
	Path     string   `json:"path"`
	Drop     []string `json:"drop"` // the largest pending model, if leaving it out is enough
}

// CheckDisk returns nil if all of the models fit on disk together.
func (s Survey) CheckDisk(models []Model) *LowDisk {
	disk, needed := s.Disk(), PendingBytes(models)
	if disk.Free == nil || needed <= *disk.Free || needed == 0 {
		return nil
	}
	low := &LowDisk{
		Confirmation: Confirmation{
			Code: "low_disk", Acknowledge: "acknowledge_low_disk",
			Message: fmt.Sprintf("not enough disk space in %s: the models need %s and %s is free",
				disk.Path, plain.Bytes(needed), plain.Bytes(*disk.Free)),
		},
		NeedGB: inGB(needed), FreeGB: inGB(*disk.Free), FreeUpGB: math.Ceil(float64(needed-*disk.Free)/1e8) / 10,
		Path: disk.Path, Drop: []string{},
	}
	largest := slices.MaxFunc(models, func(a, b Model) int { return cmp.Compare(a.PendingBytes(), b.PendingBytes()) })
	if needed-largest.PendingBytes() <= *disk.Free {
		low.Drop = []string{largest.ID}
	}
	return low
}

// PendingBytes is how much of some models is still to fetch, as far as that is known.
func PendingBytes(models []Model) (total int64) {
	for _, m := range models {
		total += m.PendingBytes()
	}
	return total
}

func inGB(bytes int64) float64 { return math.Round(float64(bytes)/1e7) / 100 }
