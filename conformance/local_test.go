//go:build conformance

package conformance_test

import (
	"encoding/json"
	"testing"

	"stackhand"
	"stackhand/conformance/harness"
	"stackhand/internal/cli/server"
)

// Each event goes to a new process, as under sam local invoke.
func TestTheHandlerBinaryServesItsSampleEventsInLocalMode(t *testing.T) {
	t.Parallel()
	binary := harness.Binary(t, "handler")
	sandbox, err := server.Serve(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sandbox.Close)
	environment, err := server.Environment(t.Context(), sandbox.Address.String(), "handler")
	if err != nil {
		t.Fatal(err)
	}
	type reply struct {
		Status, Reason, PhysicalResourceID string
		Data                               struct{ IndexName string }
	}
	expect := func(file, id, indexName string) {
		t.Helper()
		event, err := stackhand.Files.ReadFile("events/handler/" + file)
		if err != nil {
			t.Fatal(err)
		}
		result, log, err := harness.NewPool(t, binary, environment).Invoke(event)
		if err != nil {
			t.Fatalf("%s: %v\n%s", file, err, log)
		}
		var got reply
		if err = json.Unmarshal(result, &got); err != nil {
			t.Fatalf("%s: the result is %s: %v", file, result, err)
		}
		want := reply{Status: "SUCCESS", PhysicalResourceID: id}
		want.Data.IndexName = indexName
		equal(t, "the reply to "+file, want, got)
	}

	expect("create.json", "orders/by-customer", "by-customer")
	expect("update.json", "orders/by-region", "by-region")
	expect("delete.json", "orders/by-region", "")
}
