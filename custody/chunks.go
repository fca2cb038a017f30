package custody

import (
	"context"
	"slices"
)

// AddChunks indexes texts under a source and returns their ids. With replace, the source's earlier
// chunks go in the same step. It changes nothing if ctx ends before the commit.
func (s *Store) AddChunks(ctx context.Context, agent, source string, texts []string, replace bool) (ids []uint64, err error) {
	if err := checkChunks(source, texts); err != nil {
		return nil, err
	}
	err = s.writeAlone(ctx, func(t tables) error {
		var stale, fresh []row
		var freed int64
		if replace {
			stale = slices.Collect(t.indexed(agent, chunkRow, sourceTag, source))
		}
		for _, chunk := range stale {
			freed += sizeOf(chunk)
		}
		for i, text := range texts {
			ids = append(ids, t.nextID(chunkRow)+uint64(i))
			fresh = append(fresh, row{Kind: chunkRow, Agent: agent, ID: ids[i], Time: now(), Source: source, Content: text})
		}
		if err := t.checkQuota(agent, freed, fresh...); err != nil {
			return err
		}
		if err := forEach(ctx, stale, t.remove); err != nil {
			return err
		}
		return forEach(ctx, fresh, t.insert)
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

func checkChunks(source string, texts []string) error {
	if len(texts) == 0 || len(texts) > maxChunks {
		return invalid(`"chunks" must be an array of 1 to %d strings`, maxChunks).Fix("send more in further requests")
	}
	if err := required("source", source, maxName); err != nil {
		return err
	}
	for _, text := range texts {
		if err := required("chunks", text, MaxItem); err != nil {
			return err
		}
	}
	return nil
}

// DeleteChunks removes a source's chunks, in batches, and counts them. The empty source is that of chunks imported without one.
func (s *Store) DeleteChunks(agent, source string) (deleted int, err error) {
	for more := true; more; {
		var batch []row
		err := s.writeAlone(s.lifetime, func(t tables) error {
			batch, more = firstBatch(t.indexed(agent, chunkRow, sourceTag, source))
			return forEach(s.lifetime, batch, t.remove)
		})
		if err != nil {
			return deleted, err
		}
		deleted += len(batch)
	}
	return deleted, nil
}
