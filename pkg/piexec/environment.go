package piexec

import (
	"cmp"
	"path/filepath"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// keyAlias is the one variable through which Pi gets a credential for its model.
	keyAlias = "SANDBASE_PI_API_KEY"
	// Pi wants a key even for a server that takes none.
	dummyKey = "none"
)

// compileCache is shared by all Sessions, so a confined Pi only reads it. The probe of Pi's version fills it.
func (e *Engine) compileCache() string { return filepath.Join(e.options.DataDir, "cache", "node") }

func (e *Engine) ownVariables() []string {
	return []string{"PI_OFFLINE=1", "PI_TELEMETRY=0", "NODE_COMPILE_CACHE=" + e.compileCache()}
}

// turnSpec adds to the Turn's Spec what Pi itself needs.
func (e *Engine) turnSpec(turn engine.Turn) sandbox.Spec {
	files := e.files(turn.Session)
	return turn.Sandbox.
		WithPaths(confine.Paths{Read: []string{e.compileCache()}, Write: []string{files.conversation, files.configDir}}).
		WithEnv(e.ownVariables()...).
		WithEnv("PI_CODING_AGENT_DIR="+files.configDir, keyAlias+"="+cmp.Or(turn.Model.APIKey, dummyKey))
}
