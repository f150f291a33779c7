// Package e2e uses the built binary as a user does, with real kubectl and real Pi.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(pollInterval)
	RunSpecs(t, "e2e")
}

// pollInterval leaves the processor to what is awaited: most polls are requests to an API server.
const pollInterval = 100 * time.Millisecond

const dummyKey = "sk-dummy-0123456789"

// forbiddenOutput is what no server may print, and what follows it.
var forbiddenOutput = regexp.MustCompile(`(?s)(DATA RACE|panic: |a panic|is forbidden: |` + dummyKey + `).*`)

var (
	ctx    = context.Background()
	binary string
	model  *scripted.Model
	// shared serves the specs that neither stop a server nor change its Settings. It is the embedded
	// server with Pi, but within onBuiltin and inCluster.
	shared, sharedBuiltin *cluster
	engine                = v1alpha1.EnginePi
	serial                int
)

var _ = SynchronizedBeforeSuite(func() []byte {
	dir := GinkgoT().TempDir()
	makeEmptyState(datadir.Dir(filepath.Join(dir, "state")))
	built := filepath.Join(dir, "piloop")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", fmt.Sprint("-race=", race), "-o", built, "../../cmd/piloop")
	output, err := build.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return []byte(dir)
}, func(dir []byte) {
	binary = filepath.Join(string(dir), "piloop")
	emptyState = datadir.Dir(filepath.Join(string(dir), "state"))
	model = scripted.Start()
	DeferCleanup(model.Close)
	sharedBuiltin = up(newHost(append(modelVariables(), withoutPi())...))
	sharedBuiltin.apply(sharedSettings + "  loopEngine: {provider: builtin}\n")
	if GinkgoLabelFilter() == "concurrent" { // Those specs share no server with Pi, and a start is slow under the race detector.
		shared = sharedBuiltin
		return
	}
	shared = up(newHost(modelVariables()...), noStandbys)
	shared.apply(sharedSettings)
})

func modelVariables() []string {
	return []string{"MODEL_URL=" + model.URL(), "MODEL_ROOT=" + strings.TrimSuffix(model.URL(), "/v1"), "MODEL_KEY=" + dummyKey}
}

const sharedSettings = `
apiVersion: piloop.dev/v1alpha1
kind: Settings
metadata: {name: default}
spec:
  models:
    - {name: openai-completions, id: m1, api: openai-completions, baseURL: "${MODEL_URL}", apiKey: "${MODEL_KEY}"}
    - {name: openai-responses, id: m1, api: openai-responses, baseURL: "${MODEL_URL}", apiKey: "${MODEL_KEY}"}
    - {name: anthropic-messages, id: m1, api: anthropic-messages, baseURL: "${MODEL_URL}", apiKey: "${MODEL_KEY}"}
    - {name: small, baseURL: "${MODEL_URL}", contextWindow: 32000}
    - {name: tiny, baseURL: "${MODEL_URL}", contextWindow: 16384}
    - {name: large, baseURL: "${MODEL_URL}", contextWindow: 1000000}
    - {name: thinker, baseURL: "${MODEL_URL}", reasoning: true}
    - {name: impatient, baseURL: "${MODEL_URL}", retries: 0}
    - {name: priced, baseURL: "${MODEL_URL}", cost: {input: "3", output: "15"}}
    - {name: claude, id: claude-sonnet-5-5, api: anthropic-messages, baseURL: "${MODEL_ROOT}/api.anthropic.com", apiKey: "${MODEL_KEY}"}
    - {name: older-claude, id: claude-sonnet-5, api: anthropic-messages, baseURL: "${MODEL_URL}", apiKey: "${MODEL_KEY}"}
    - {name: gpt, id: gpt-6.2-sol, api: openai-responses, baseURL: "${MODEL_ROOT}/api.openai.com", apiKey: "${MODEL_KEY}"}
    - {name: kimi, id: moonshotai/kimi-k2.7-code, baseURL: "${MODEL_ROOT}/openrouter.ai", apiKey: "${MODEL_KEY}"}
    - {name: gemini, id: gemini-4-argon, api: google-generative-ai, baseURL: "${MODEL_URL}", apiKey: "${MODEL_KEY}"}
    - {name: mistral, id: mistral-medium-latest, baseURL: "${MODEL_ROOT}/api.mistral.ai", apiKey: "${MODEL_KEY}", retries: 0}
    - {name: narrow, baseURL: "${MODEL_URL}"}
    - {name: single, baseURL: "${MODEL_URL}", maxConcurrent: 1}
`

// unique keeps the names and prompts of specs apart, on the shared server and model.
func unique(text string) string {
	serial++
	return fmt.Sprint(text, "-", serial)
}

// newHost returns a machine on which nothing runs, and on which nothing will once the spec is over.
func newHost(variables ...string) *rig.Host { return hostAt(tempDir(), variables...) }

func hostAt(home string, variables ...string) *rig.Host {
	if engine == v1alpha1.EngineBuiltin {
		variables = slices.Insert(variables, 0, withoutPi())
	}
	host := rig.NewHost(binary, home, append(variables, rig.RelaxedGC)...)
	DeferCleanup(func() {
		Expect(host.Command("down", "--data-dir", host.DataDir()).Run()).To(Succeed())
		expectCleanLogs(host.Home, filepath.Join(host.DataDir(), "server.log"))
	})
	return host
}

// expectCleanLogs reads the output of every piloop that was started in the directory, and further logs.
func expectCleanLogs(dir string, further ...string) {
	logs, _ := filepath.Glob(filepath.Join(dir, "piloop-*.log"))
	for _, path := range append(logs, further...) {
		output, _ := os.ReadFile(path)
		Expect(forbiddenOutput.FindString(string(output))).To(BeEmpty())
	}
}

// withoutPi is a PATH for a server that needs no Pi, and so should not spend time on checking it.
func withoutPi() string { return "PATH=" + os.Getenv("PATH") }

// noStandbys saves the start of a Pi that a spec would never use.
const noStandbys = "--standby=0"

// clientFlags choose the scripted model and the spec's engine.
func clientFlags() []string {
	return []string{"--model", "m1", "--base-url", model.URL(), "--engine", engine}
}

// modelFlags are for `piloop up`. A later --standby overrides the one here.
func modelFlags() []string { return append(clientFlags(), noStandbys) }

func loopEngine() v1alpha1.LoopEngine { return v1alpha1.LoopEngine{Provider: engine} }
