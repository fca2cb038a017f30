package hub

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"gaiad/client"
	"gaiad/internal/plain"
	"gaiad/internal/version"
	"gaiad/sidecars/internal/installed"
)

// Catalog is client.Catalog with every field of the hub's entries.
type Catalog struct {
	client.Catalog
	Agents []entry `json:"agents"`
}

// Catalog lists the hub's packages, and how each stands in this home.
func (in *Installer) Catalog(ctx context.Context, request client.CatalogRequest) (Catalog, error) {
	s, err := in.server()
	if err != nil {
		return Catalog{}, err
	}
	listed, source := index{}, "local"
	if request.InstalledOnly {
		listed.entries = in.localEntries()
	} else {
		listed, source, err = in.index(ctx, s, request.Refresh)
	}
	if err != nil {
		return Catalog{}, err
	}
	catalog := Catalog{Agents: []entry{}, Catalog: client.Catalog{
		Source: source, Offline: source == "cache", GeneratedAt: plain.OrNull(listed.generatedAt), HubURL: s.String(), Unsupervised: []string{},
	}}
	for _, e := range listed.entries {
		id := field[string](e, "id")
		switch state := e.offer(in.stateOf(id), s.core); {
		case !state.Installed && (request.InstalledOnly || field[bool](e, "deprecated")):
			continue
		case !state.Supervised && !request.IncludeUnsupervised && !request.InstalledOnly:
			catalog.Unsupervised = append(catalog.Unsupervised, id)
		default:
			catalog.Agents = append(catalog.Agents, e.with(state))
		}
	}
	slices.Sort(catalog.Unsupervised)
	return catalog, nil
}

// localEntries has one for each id that may be installed, described by the cached index if that knows it.
func (in *Installer) localEntries() (entries []entry) {
	ids := namesIn(in.options.Paths.Agents())
	for _, agent := range in.options.Agents.List().Agents { // its folder may have another name, or none
		ids = append(ids, agent.ID)
	}
	slices.Sort(ids)
	cached, _ := in.cachedIndex()
	for _, id := range slices.Compact(ids) {
		if i := slices.IndexFunc(cached.entries, func(e entry) bool { return field[string](e, "id") == id }); i >= 0 {
			entries = append(entries, cached.entries[i])
		} else {
			quoted, _ := json.Marshal(id)
			entries = append(entries, entry{"id": quoted, "name": quoted})
		}
	}
	return entries
}

// stateOf says what is installed under an id, which may be any text from the hub.
func (in *Installer) stateOf(id string) (state client.InstallState) {
	if !installed.ValidID(id) {
		return state
	}
	s := in.installSiteOf(id)
	state.Supervised = in.checkInstallable(id) == nil
	record, err := inspect(s.dir)
	if errors.Is(err, installed.ErrNotInstalled) && id == installed.Flagship {
		var launched installed.Binary
		launched, err = installed.ByLauncher(in.options.Paths.State)
		if err == nil {
			record.Version, err = launched.Version, launched.Verify()
		}
	} else if previous, previousErr := installed.ReadSentinel(s.in(previousName)); previousErr == nil {
		state.PreviousVersion = previous.Version
	}
	if errors.Is(err, installed.ErrNotInstalled) {
		return client.InstallState{Supervised: state.Supervised}
	}
	state.Installed, state.InstalledVersion = true, plain.OrNull(record.Version)
	if err != nil {
		state.Damaged = err.Error()
	}
	return state
}

// offer adds to state what the entry has for a GAIA release.
func (e entry) offer(state client.InstallState, core string) client.InstallState {
	latest := field[string](e, "latest_version")
	if latest == "" {
		return state
	}
	floors := map[string]string{latest: field[string](e, "min_gaia_version")}
	for number, floor := range field[map[string]string](e, "min_gaia_versions") {
		if version.Compare(number, latest) <= 0 { // above it are only pre-releases
			floors[number] = floor
		}
	}
	best := highestInstallable(newestFirst(floors), func(number string) string { return floors[number] }, core)
	state.InstallableVersion = plain.OrNull(best)
	state.UpdateAvailable = best != "" && state.InstalledVersion != nil && version.Compare(best, *state.InstalledVersion) > 0
	if err := checkFloor(latest, floors[latest], core); errors.Is(err, errBadFloor) {
		state.CoreGateError = err.Error()
	} else if err != nil {
		state.RequiresGAIA = plain.OrNull(floors[latest])
	}
	return state
}

// with is a copy of the entry that has the daemon's fields too.
func (e entry) with(state client.InstallState) entry {
	merged := maps.Clone(e)
	added, _ := json.Marshal(state)
	_ = json.Unmarshal(added, &merged)
	return merged
}
