package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/piloop/piloop/test/scripted"
)

// bench is one running benchmark.
type bench struct {
	ctx context.Context
	// dir is a temporary directory of its own.
	dir string
	// model answers at once, unless the benchmark scripts it otherwise.
	model *scripted.Model

	rows     []row
	cleanups []func() error
}

func runBenchmark(ctx context.Context, benchmark func(*bench)) ([]row, error) {
	dir, err := os.MkdirTemp("", "piloop-bench-")
	if err != nil {
		return nil, err
	}
	b := &bench{ctx: ctx, dir: dir, model: scripted.Start()}
	defer b.model.Close()
	b.cleanUp(func() error { return os.RemoveAll(dir) })

	errs := []error{catch(func() { benchmark(b) })}
	for _, cleanup := range slices.Backward(b.cleanups) {
		errs = append(errs, cleanup())
	}
	return b.rows, errors.Join(errs...)
}

func (b *bench) report(rows ...row) { b.rows = append(b.rows, rows...) }

// cleanUp registers a function that runs when the benchmark has ended, however it ends.
func (b *bench) cleanUp(cleanup func() error) { b.cleanups = append(b.cleanups, cleanup) }

// subdir creates a directory within the benchmark's own.
func (b *bench) subdir(elements ...string) string {
	dir := filepath.Join(b.dir, filepath.Join(elements...))
	check(os.MkdirAll(dir, 0o700))
	return dir
}

// failure carries an error from check to catch.
type failure struct{ err error }

// check ends the benchmark if there is an error, as a failed assertion ends a test.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// must is check for a function that also returns a value.
func must[T any](value T, err error) T {
	check(err)
	return value
}

// catch runs work, and returns the error with which check has ended it.
func catch(work func()) (err error) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case failure:
			err = recovered.err
		default:
			panic(recovered)
		}
	}()
	work()
	return nil
}

// group runs goroutines that may call check.
type group struct{ running errgroup.Group }

func (g *group) start(work func()) {
	g.running.Go(func() error { return catch(work) })
}

// wait ends the benchmark if any of the goroutines has failed.
func (g *group) wait() { check(g.running.Wait()) }
