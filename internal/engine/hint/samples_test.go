package hint_test

import (
	"encoding/json"
	"testing"

	"stackhand"
	"stackhand/internal/engine/hint"
)

// A function drops a hint that it cannot read without an error, so invoking it with a sample proves little.
func TestEachSampleEventSaysThatItsResourceHasEnded(t *testing.T) {
	for _, name := range []string{
		"actions/build-ended", "actions/execution-ended", "actions/task-stopped", "watchdog/build-ended", "watchdog/task-stopped",
	} {
		payload, err := stackhand.Files.ReadFile("events/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		var event struct{ Resources []string }
		if err = json.Unmarshal(payload, &event); err != nil {
			t.Fatal(err)
		}
		want := hint.Hint{ARN: event.Resources[0], Ended: true}
		if got, ok := hint.Parse(payload); !ok || got != want {
			t.Errorf("%s gives %+v, want %+v", name, got, want)
		}
	}
}
