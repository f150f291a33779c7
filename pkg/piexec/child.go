package piexec

import (
	"context"
	"io"

	"github.com/piloop/piloop/internal/sandbox/proctree"
	"github.com/piloop/piloop/pkg/engine"
)

const maxStderrBytes = 64 << 10

// follow translates Pi's output until its tree is gone, or has outlasted its time after being
// told to go.
func follow(ctx context.Context, pi *proctree.Piped, translator *translator, stderr io.Writer, turn engine.Turn) (failure error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pi.Follow(ctx, turn.CleanupTimeout, func(output io.Reader) {
		failure = translator.translate(output)
		stop() // A signal ends Pi sooner than its runtime would.
	}, func(diagnostics io.Reader) { _, _ = io.Copy(stderr, diagnostics) })
	return failure
}

func exitOf(pi *proctree.Piped) string {
	if pi.Ended() {
		return pi.Exit()
	}
	return "its processes are still ending"
}
