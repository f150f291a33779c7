// Command bench measures piloop against baselines in the same run, and fails if a target is missed.
// An argument picks the benchmarks whose name holds it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

// row is one measurement.
type row struct {
	work, against    string
	piloop, baseline string
	figure, target   float64
	// unit is empty for a ratio.
	unit    string
	atLeast bool
}

var benchmarks = []struct {
	name string
	run  func(ctx context.Context, dir string) ([]row, error)
}{
	{"turn", benchTurns},
	{"parallel", benchParallel},
	{"subagents", benchSubagents},
	{"builtin", benchBuiltin},
	{"bill", benchBill},
	{"streaming", benchStreaming},
	{"history", benchHistory},
	{"crowd", benchCrowd},
	{"append", benchAppends},
	{"replay", benchReplay},
	{"million", benchMillion},
	{"subscribers", benchSubscribers},
	{"output", benchOutput},
	{"cluster", benchCluster},
	{"cancel", benchCancel},
	{"supervisor", benchSupervisor},
	{"relay", benchRelay},
	{"repository", benchRepository},
	{"commands", benchCommands},
	{"soak", benchSoak}, // It takes an hour, and runs only when it is named.
}

func main() {
	if err := run(context.Background(), strings.Join(os.Args[1:], "")); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, filter string) (failure error) {
	fmt.Printf("%s/%s, %d cores, data in %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), os.TempDir())
	const columns = "| %-58s | %10s | %-32s | %10s | %-14s | %s\n"
	fmt.Printf(columns, "Work", "piloop", "Against", "Baseline", "Result", "Target")
	for _, benchmark := range benchmarks {
		if !strings.Contains(benchmark.name, filter) || benchmark.name == "soak" && filter == "" {
			continue
		}
		dir, err := os.MkdirTemp("", "piloop-bench-")
		if err != nil {
			return err
		}
		rows, err := benchmark.run(ctx, dir)
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
			return fmt.Errorf("%s: %w", benchmark.name, err)
		}
		for _, r := range rows {
			target, met := r.verdict()
			if !met {
				target, failure = target+"  MISSED", errors.New("a target was missed")
			}
			fmt.Printf(columns, r.work, r.piloop, r.against, r.baseline, fmt.Sprintf("%.*f%s", r.decimals(), r.figure, r.unit), target)
		}
	}
	return failure
}

func (r row) decimals() int {
	if r.figure > 0 && r.figure < 0.1 {
		return 3
	}
	return 2
}

func (r row) verdict() (target string, met bool) {
	switch {
	case r.target == 0:
		return "none", true
	case r.atLeast:
		return fmt.Sprintf("at least %g%s", r.target, r.unit), r.figure >= r.target
	}
	return fmt.Sprintf("at most %g%s", r.target, r.unit), r.figure <= r.target
}

// measure does some work, and returns how long that took.
type measure = func() (time.Duration, error)

// medians runs each piece of work in turn, so that all meet the same noise. The first round warms up.
func medians(rounds int, work ...measure) ([]time.Duration, error) {
	samples := make([][]time.Duration, len(work))
	for round := range rounds + 1 {
		for i, do := range work {
			took, err := do()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				samples[i] = append(samples[i], took)
			}
		}
	}
	result := make([]time.Duration, len(work))
	for i := range samples {
		slices.Sort(samples[i])
		result[i] = samples[i][rounds/2]
	}
	return result, nil
}

// breather lets whatever ran before a measurement come to rest.
const breather = 50 * time.Millisecond

func timed(work func() error) measure { return after(breather, work) }

func after(pause time.Duration, work func() error) measure {
	return func() (time.Duration, error) {
		time.Sleep(pause)
		start := time.Now()
		err := work()
		return time.Since(start), err
	}
}

func ratio(work string, took time.Duration, against string, baseline time.Duration, target float64) row {
	return row{work: work, piloop: millis(took), against: against, baseline: millis(baseline), figure: float64(took) / float64(baseline), target: target}
}

// added has a target for the difference, in milliseconds.
func added(work string, took time.Duration, against string, baseline time.Duration, target float64) row {
	r := ratio(work, took, against, baseline, target)
	r.figure, r.unit = (took-baseline).Seconds()*1000, " ms more"
	return r
}

func absolute(work string, figure, target float64, unit string) row {
	return row{work: work, figure: figure, target: target, unit: " " + unit}
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
