package custody

import (
	"context"
	"iter"
)

// A batch is one transaction of many. Its size bounds memory, and how long other writers wait.
const (
	batchBytes = 1 << 20
	batchRows  = 4096
)

func batchCost(r row) int64 { return max(sizeOf(r), batchBytes/batchRows) }

func firstBatch(rows iter.Seq[row]) (batch []row, more bool) {
	var size int64
	for r := range rows {
		if size >= batchBytes {
			return batch, true
		}
		batch = append(batch, r)
		size += batchCost(r)
	}
	return batch, false
}

// forEach stops early when ctx ends.
func forEach(ctx context.Context, rows []row, visit func(row)) error {
	for _, r := range rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		visit(r)
	}
	return nil
}
