package piexec

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// keyAlias is the one variable through which Pi gets a credential for its model.
	keyAlias = "SANDBASE_PI_API_KEY"
	// Pi wants a key even for a server that takes none.
	dummyKey = "none"
)

// compileCache is shared by all Sessions, so a confined Pi only reads it. The check of Pi's version
// fills it.
func (e *Engine) compileCache() string { return filepath.Join(e.options.DataDir, "cache", "node") }

func (e *Engine) ownVariables() []string {
	return []string{"PI_OFFLINE=1", "PI_TELEMETRY=0", "NODE_COMPILE_CACHE=" + e.compileCache()}
}

// environment is what Pi gets outside a Turn.
func (e *Engine) environment() []string {
	return append(confine.Inherited(e.options.Environ), e.ownVariables()...)
}

func (e *Engine) turnEnvironment(turn engine.Turn) []string {
	return slices.Concat(confine.Inherited(e.options.Environ), turn.Env, e.ownVariables(),
		[]string{"PI_CODING_AGENT_DIR=" + e.files(turn.Session).configDir, keyAlias + "=" + cmp.Or(turn.Model.APIKey, dummyKey)})
}
