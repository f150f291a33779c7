// Package engines lists piloop's engines. It is the only place that knows them by name.
package engines

import (
	"maps"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/builtin"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/pkg/piexec"
)

// Default is the engine of Settings that name none.
const Default = v1alpha1.EnginePi

// Options are what a node gives its engines.
type Options struct {
	DataDir  string
	Hostname string
	Environ  []string
	Log      *events.Log
}

type entry struct {
	capabilities engine.Capabilities
	new          func(Options) engine.Engine
}

var all = map[string]entry{
	v1alpha1.EnginePi: {piexec.Capabilities, func(o Options) engine.Engine {
		return piexec.New(piexec.Options{DataDir: o.DataDir, Environ: o.Environ, Host: o.Hostname, Log: o.Log})
	}},
	v1alpha1.EngineBuiltin: {builtin.Capabilities, func(o Options) engine.Engine {
		return builtin.New(o.Log, o.DataDir)
	}},
}

// Names lists the engines in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(all)) }

// Capabilities returns what the engine with this name can do. An unknown engine can do nothing.
func Capabilities(name string) engine.Capabilities { return all[name].capabilities }

// New returns one of each engine, by name.
func New(options Options) map[string]engine.Engine {
	engines := map[string]engine.Engine{}
	for name, entry := range all {
		engines[name] = entry.new(options)
	}
	return engines
}
