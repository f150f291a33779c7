package e2e

import (
	"database/sql"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var storeAs = flag.String("store", "", "write this version's data directory to testdata/stored/NAME.tar.gz")

// storedHome is the same wherever the tests run, since a data directory cannot move.
const storedHome = "/tmp/piloop-stored"

var storedEngines = []string{v1alpha1.EnginePi, v1alpha1.EngineBuiltin}

// storedViews are what a user sees of the directory. Each archive has what its own version printed.
var storedViews = map[string]string{
	"resources": `kubectl get settings,agents,sessions,turns,secrets -o ` +
		`jsonpath='{range .items[*]}{.metadata.uid} {.spec.sessionName} {.spec.prompt} ` +
		`{.spec.system} {.spec.models} {.spec.env} {.data} {.status.engine} ` +
		`{.status.phase} {.status.output} {.status.usage}{"\n"}{end}'`,
	"events": `for name in pi builtin; do $PILOOP logs session/$name -o jsonl; done`,
	"diffs":  `for name in pi builtin; do $PILOOP diff session/$name; $PILOOP diff turn/$name-first; done`,
}

func hostOfStored() *rig.Host {
	lock := flock.New(storedHome+".lock", flock.SetPermissions(0o644))
	Expect(lock.Lock()).To(Succeed())
	DeferCleanup(lock.Unlock)
	Expect(os.RemoveAll(storedHome)).To(Succeed())
	Expect(os.Mkdir(storedHome, 0o700)).To(Succeed())
	DeferCleanup(os.RemoveAll, storedHome)
	return hostAt(storedHome, modelVariables()...)
}

// extendStartTimeouts gives the waiting Turns of an unpacked archive a century to start, since the
// archive is older than their startTimeout.
func extendStartTimeouts(host *rig.Host) {
	db, err := sql.Open("sqlite3", filepath.Join(host.DataDir(), "state.db"))
	Expect(err).NotTo(HaveOccurred())
	defer db.Close()
	Expect(db.Exec(`UPDATE kine SET value = CAST(replace(value, '"startTimeout":"24h"', '"startTimeout":"876000h"') AS BLOB)
		WHERE name LIKE '/registry/piloop.dev/turns/%-waiting'`)).Error().NotTo(HaveOccurred())
}

// store writes the archive. Pi notes its own path in a conversation, so it runs from a copy.
func store(archive string) {
	host := hostOfStored()
	succeeds(shellOn(host, "mkdir pi seen; cp -a "+filepath.Dir(rig.PiDir())+"/{bin,node_modules} pi"))
	host.Env = append(host.Env, "PATH="+filepath.Join(storedHome, "pi", "bin")+":/usr/bin:/bin")
	c := up(host)
	c.kubectl("apply", "-f", filepath.Join(rig.Root(), "config", "samples", "settings.yaml"))
	c.kubectl("create", "secret", "generic", "token", "--from-literal=token=dummy-stored-token")
	c.apply(manifest("Agent", "keeper", v1alpha1.AgentSpec{System: "Keep notes."}))
	for _, name := range storedEngines {
		c.kubectl("patch", "settings/default", "--type=merge", "-p", `{"spec":{"loopEngine":{"provider":"`+name+`"}}}`)
		c.apply(manifest("Session", name, object{"agentName": "keeper", "env": []object{
			{"name": "TOKEN", "valueFrom": object{"secretKeyRef": object{"name": "token", "key": "token"}}},
		}}))
		send := func(turn, prompt string) {
			c.apply(manifest("Turn", name+turn, object{"sessionName": name, "prompt": prompt}))
		}
		send("-first", model.On("Remember the heron.", scripted.Bash("echo $TOKEN; echo heron | tee note"), scripted.Say("Noted.")))
		send("-refused", model.On("Be refused.", scripted.Refuse(401, "bad key")))
		Expect(c.finished(name + "-first")).To(have.Succeeded())
		Expect(c.finished(name + "-refused")).To(HaveField("Status.Phase", v1alpha1.TurnFailed))
		c.kubectl("patch", "session/"+name, "--type=merge", "-p", `{"spec":{"stopped":true}}`)
		send("-waiting", "Go on, "+name+".")
		c.kubectl("wait", "--for=jsonpath={.status.phase}=Pending", "turn/"+name+"-waiting")
	}
	for name, view := range storedViews {
		succeeds(shellOn(host, "("+view+") >seen/"+name))
	}
	Expect(c.Stop()).To(Succeed())
	succeeds(shellOn(host, "tar -czf "+archive+" --owner=0 --group=0 --exclude={kubeconfig,server.pem,cache,reserve} seen .local"))
}

var _ = Describe("a stored data directory", func() {
	dir := filepath.Join(rig.Root(), "test", "e2e", "testdata", "stored")
	if *storeAs != "" {
		It("is written", func() { store(filepath.Join(dir, *storeAs+".tar.gz")) })
		return
	}

	DescribeTable("opens whole, and its conversations go on", func(archive string) {
		host := hostOfStored()
		succeeds(shellOn(host, "tar -xzf "+filepath.Join(dir, archive)+" --no-same-owner"))
		extendStartTimeouts(host)
		before := len(model.AllRequests())
		c := up(host, noStandbys)
		for name, view := range storedViews {
			Expect(succeeds(shellOn(host, view))).To(And(ContainSubstring("heron"), Equal(read(storedHome, "seen", name))), name)
		}
		Eventually(c.kubectl).WithArguments("get", "ledgers").Should(MatchRegexp(`default +6 +400 +40 `))

		for _, name := range storedEngines {
			Eventually(c.current(c.finished(name + "-first"))).Should(HaveField("Marked()", true))
			prompt := model.On("Go on, "+name+".", scripted.Bash("cat note; echo egret >>note"), scripted.Say("Done."))
			c.kubectl("patch", "session/"+name, "--type=merge", "-p", `{"spec":{"stopped":false}}`)
			turn := c.finished(name + "-waiting")
			Expect(turn).To(have.Succeeded())
			Expect(c.results(turn)).To(HaveExactElements("heron\n"))
			Expect(model.Requests(prompt)).
				To(HaveEach(HaveField("Body", have.Words("Keep notes.", "Remember the heron.", "dummy-stored-token", "Noted."))))
			Expect(succeeds(c.Command("diff", "turn/"+turn.Name))).To(HaveSuffix(" heron\n+egret\n"))
		}
		ofStored := slices.DeleteFunc(model.AllRequests()[before:], func(r scripted.Request) bool {
			return !strings.Contains(r.Body, storedHome) // The shared server may still be at work for another spec.
		})
		Expect(ofStored).To(HaveEach(HaveField("Prompt", HavePrefix("Go on, "))), "no Turn runs again")
	},
		Entry("of format 1", "format-1.tar.gz"),
		Entry("of format 2", "format-2.tar.gz"),
		Entry("of format 3", "format-3.tar.gz"),
	)
})
