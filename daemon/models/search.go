package models

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

const (
	searchLimit     = 10 * time.Second
	maxRepositories = 5
)

// Search finds the catalog's models that have all the words, and the most downloaded on Hugging Face, through Lemonade.
func (m *Manager) Search(ctx context.Context, words string) (client.ModelSearch, error) {
	result := client.ModelSearch{Catalog: []client.FoundModel{}, HuggingFace: []client.FoundModel{}}
	release := m.Leases.Hold(ownName)
	defer release()
	server, known, err := m.wakeAndDescribe(ctx, "")
	if err != nil {
		return result, err
	}
	machine, _ := server.Machine(ctx) // without it, what fits is unknown
	for _, model := range known {
		text := strings.ToLower(model.ID + " " + strings.Join(model.Labels, " "))
		if !slices.ContainsFunc(strings.Fields(strings.ToLower(words)), func(word string) bool { return !strings.Contains(text, word) }) {
			result.Catalog = append(result.Catalog, client.FoundModel{
				ID: model.ID, SizeBytes: model.SizeBytes, Fits: fits(machine, model.ID, model.SizeBytes),
				Labels: model.Labels, Downloaded: model.Downloaded,
			})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, searchLimit)
	defer cancel()
	found, err := searchHuggingFace(ctx, server, words)
	for _, model := range found {
		model.Fits = fits(machine, model.ID, model.SizeBytes)
		model.Downloaded = slices.ContainsFunc(known, func(had client.ModelDetails) bool {
			return had.Downloaded && strings.EqualFold(had.Checkpoint, model.ID)
		})
		result.HuggingFace = append(result.HuggingFace, model)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("it gave no answer within %v", searchLimit)
	}
	if err != nil {
		result.Problem = err.Error()
	}
	return result, nil
}

// searchHuggingFace returns what it has found even with an error.
func searchHuggingFace(ctx context.Context, server modelserver.Endpoint, words string) (found []client.FoundModel, err error) {
	repositories, err := server.SearchRegistry(ctx, words, maxRepositories)
	variants, failures := make([][]modelserver.Variant, len(repositories)), make([]error, len(repositories))
	var asking sync.WaitGroup
	for i, repository := range repositories {
		asking.Go(func() { variants[i], failures[i] = server.Variants(ctx, repository.ID) })
	}
	asking.Wait()
	for i, repository := range repositories {
		slices.SortStableFunc(variants[i], func(a, b modelserver.Variant) int { return cmp.Compare(a.Bytes, b.Bytes) })
		for _, variant := range variants[i] {
			found = append(found, client.FoundModel{ID: repository.ID + ":" + variant.Name, SizeBytes: variant.Bytes})
		}
	}
	return found, cmp.Or(err, cmp.Or(failures...))
}

// fits is nil if the model's size or the machine's memory is unknown.
func fits(machine hardware.Machine, name string, size int64) *bool {
	model, _ := modelid.Known(name)
	model.SizeGB = float64(size) / 1e9
	pool := machine.PoolFor(model)
	if size == 0 || pool.GiB == 0 {
		return nil
	}
	return new(model.FitsIn(pool.GiB))
}
