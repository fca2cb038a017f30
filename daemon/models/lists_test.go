package models

import (
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestListsOfTheFirstFormatStillOpen(t *testing.T) {
	list, _ := (&Lists{Paths: home.Paths{Host: "testdata/format-1"}}).Recall(ModelList)
	testkit.Equal(t, "the list", string(list), `{"data":[{"id":"tiny-a"}]}`)
}
