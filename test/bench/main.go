// Command bench measures piloop against baselines in the same run, and fails if a figure is past its limit.
// An argument picks the benchmarks whose name contains it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
)

var benchmarks = []struct {
	name string
	run  func(*bench)
	// optional benchmarks run only when an argument picks them.
	optional bool
}{
	{name: "turn", run: benchTurns},
	{name: "parallel", run: benchParallel},
	{name: "subagents", run: benchSubagents},
	{name: "builtin", run: benchBuiltin},
	{name: "bill", run: benchBill},
	{name: "streaming", run: benchStreaming},
	{name: "history", run: benchHistory},
	{name: "crowd", run: benchCrowd},
	{name: "append", run: benchAppends},
	{name: "replay", run: benchReplay},
	{name: "million", run: benchMillion},
	{name: "subscribers", run: benchSubscribers},
	{name: "output", run: benchOutput},
	{name: "cluster", run: benchCluster},
	{name: "cancel", run: benchCancel},
	{name: "supervisor", run: benchSupervisor},
	{name: "relay", run: benchRelay},
	{name: "repository", run: benchRepository},
	{name: "commands", run: benchCommands, optional: true}, // It has no limits, so it cannot fail a run.
	{name: "soak", run: benchSoak, optional: true},         // It takes an hour.
}

func main() {
	if err := run(context.Background(), strings.Join(os.Args[1:], "")); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a benchmark has failed, so that one failure does not cost the other figures.
func run(ctx context.Context, filter string) error {
	fmt.Printf("%s/%s, %d cores, data in %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), os.TempDir())
	printHeader()
	var failures []error
	for _, benchmark := range benchmarks {
		if !strings.Contains(benchmark.name, filter) || benchmark.optional && filter == "" {
			continue
		}
		rows, err := runBenchmark(ctx, benchmark.run)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", benchmark.name, err))
		}
		for _, r := range rows {
			r.print()
			if !r.withinLimit() {
				failures = append(failures, fmt.Errorf("%s: past its limit: %s", benchmark.name, r.work))
			}
		}
	}
	return errors.Join(failures...)
}
