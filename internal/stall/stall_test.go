package stall

import (
	"testing"
	"time"
)

// Clusters store this text.
func TestRecordGolden(t *testing.T) {
	at := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	record := Record{Whole: 1, Done: 5, Succeeded: 2, Since: at, Progress: 3, IsIntact: true, Attempts: 4, GaveWay: at, Retry: at}
	const text = `{"whole":1,"done":5,"succeeded":2,"since":"2027-01-02T03:04:05Z","progress":3,"intact":true,"attempts":4,"gaveWay":"2027-01-02T03:04:05Z","retry":"2027-01-02T03:04:05Z"}`
	if record.String() != text || Parse(text) != record || record.Mark() != "2027-01-02T03:04:05Z" {
		t.Errorf("got %s, %+v and %s", record, Parse(text), record.Mark())
	}
}

func TestDamagedRecordEndsNoPod(t *testing.T) {
	for _, text := range []string{"", "[]", `{"gaveWay":"2027-01-02T03:04:05Z","whole":"four"}`} {
		if got := Parse(text); got != (Record{}) {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}
