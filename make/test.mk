.PHONY: test race faults sweep safeguards soak

# make lint runs go vet. A test's heap is small, so collecting it less often costs little memory.
GO_TEST = $(OFFLINE) CGO_ENABLED=0 GOGC=400 go test -vet=off

test:
	$(GO_TEST) ./...

# The sandbox runs one goroutine at a time, so the race detector has work only in the packages that serve sockets or
# supervise processes. It needs a C compiler.
RACE_PACKAGES := ./internal/cli/server ./internal/drain/entrypoint ./internal/engine/ledger ./internal/sandbox/sim
race:
	$(OFFLINE) CGO_ENABLED=1 go test -vet=off -race $(RACE_PACKAGES)

faults: sweep safeguards

# The whole crash sweep, the simulation's first 1,000 seeds and the scale tests.
sweep:
	$(GO_TEST) -timeout 60m ./internal/suite/faults -full -seeds 1000

safeguards:
	$(OFFLINE) CGO_ENABLED=0 GOGC=400 go run ./tools/safeguards

# make soak [FIRST=1000] [SEEDS=10000]
# The testing package keeps the name of every subtest, so each batch of seeds gets a process of its own.
FIRST ?= 1000
SEEDS ?= 10000
SOAK_BATCH := 1000
soak:
	@case "$(FIRST):$(SEEDS)" in *[!0-9:]* | :* | *: | 0[0-9]* | *:0*) echo "FIRST must be a whole number, and SEEDS one above 0" >&2; exit 2;; esac
	@tally=$$(mktemp); trap 'rm -f "$$tally"' EXIT; first=$(FIRST); end=$$(($(FIRST) + $(SEEDS))); while [ $$first -lt $$end ]; do \
		count=$$((end - first < $(SOAK_BATCH) ? end - first : $(SOAK_BATCH))); \
		echo "seeds $$first to $$((first + count - 1))"; \
		(cd internal/suite/faults && $(GO_TEST) -count 1 -timeout 0 -run '^TestSimulation$$' -first-seed $$first -seeds $$count \
			-tally "$$tally" -tally-seeds $(SEEDS)) || exit 1; \
		first=$$((first + count)); \
	done
