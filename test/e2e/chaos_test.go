package e2e

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/storage/sqlitefile"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/pieces"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var kills = flag.Int("kills", 4, "how often the chaos spec kills the server")

func reasonOf(turn *v1alpha1.Turn) string {
	return meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionSucceeded).Reason
}

// expectConsistentLog checks that the databases are intact, that seq has no gap, and that the Session's
// Turns stand in its log one after the other, each complete and as its status says.
func expectConsistentLog(c *cluster, session *v1alpha1.Session) []events.Event {
	GinkgoHelper()
	for _, file := range []string{"state.db", "events.db"} {
		db, err := sql.Open("sqlite3", sqlitefile.DSN(filepath.Join(c.DataDir(), file)))
		Expect(err).NotTo(HaveOccurred())
		var result string
		Expect(db.QueryRow("PRAGMA integrity_check").Scan(&result)).To(Succeed())
		Expect([]any{result, db.Close()}).To(Equal([]any{"ok", nil}))
	}

	all, err := c.Events(ctx, piloopclient.Query{Session: client.ObjectKeyFromObject(session)})
	Expect(err).NotTo(HaveOccurred())
	ids := map[string]bool{}
	for i, event := range all {
		Expect(event.Seq).To(BeEquivalentTo(i + 1))
		ids[event.ID] = true
	}
	Expect(ids).To(HaveLen(len(all)))

	Eventually(c.turnsOf).WithArguments(session).Should(HaveEach(HaveField("Finalizers", BeEmpty())))
	turns := c.turnsOf(session)
	next := int64(1)
	slices.SortFunc(turns, func(a, b v1alpha1.Turn) int { return int(a.Status.Order - b.Status.Order) })
	for _, turn := range turns {
		Expect(turn.Status.FirstSeq).To(Equal(next), turn.Name)
		next = turn.Status.LastSeq + 1
		own := all[turn.Status.FirstSeq-1 : turn.Status.LastSeq]
		Expect(own).To(HaveEach(HaveField("Turn", turn.Name)))
		expectClosed(own, reasonOf(&turn))
		Expect(turn.Status.Usage.Requests).To(BeEquivalentTo(len(rig.OfType(own, events.ModelRequestEnd))))
	}
	Expect(all).To(HaveLen(int(next - 1)))
	return all
}

// chaosRun is the state of the chaos spec across the lives of its server.
type chaosRun struct {
	random   pieces.Source
	children sleepers
	host     *rig.Host
	sessions []*v1alpha1.Session
	prompts  []string

	// outcomes and heard are what clients have been told, which no crash may take back.
	outcomes map[string]string
	mu       sync.Mutex
	heard    map[string][]events.Event
}

func (r *chaosRun) flags() []string { return append(modelFlags(), "--max-turns=3", "--standby=2") }

// newPrompt has the agent note the Turn's name in a ledger, and leave a process behind.
func (r *chaosRun) newPrompt() string {
	name := unique("chaos")
	prompt := name + " end."
	if r.random.IntN(8) == 0 { // Longer than a pipe's buffer, so that a kill can fall in the middle of sending it.
		prompt = name + strings.Repeat(" ", 70<<10) + " end."
	}
	work := scripted.Bash(fmt.Sprintf(
		`echo %s >>ledger; (env -i setsid /bin/sleep %s >/dev/null 2>&1 &); sleep 0.%d`, name, r.children, r.random.IntN(3)))
	work.Chunks = []string{"At ", "work."}
	r.prompts = append(r.prompts, model.On(prompt, work, scripted.Say("Done.")))
	return prompt
}

func (r *chaosRun) createSessions(c *cluster) {
	// The window prevents compaction, whose summaries would quote the prompts.
	c.kubectl("patch", "settings", "default", "--type=json", "-p", `[{"op":"add","path":"/spec/models/0/contextWindow","value":100000000}]`)
	for _, name := range []string{v1alpha1.EnginePi, v1alpha1.EngineBuiltin} {
		c.useEngine(name)
		r.sessions = append(r.sessions, c.newSession(), c.newSession())
	}
}

func (r *chaosRun) follow(ctx context.Context, c *cluster, session *v1alpha1.Session) {
	r.mu.Lock()
	query := piloopclient.Query{Session: client.ObjectKeyFromObject(session), After: int64(len(r.heard[session.Name]))}
	r.mu.Unlock()
	for record, err := range c.Logs.Follow(ctx, query) {
		if err != nil || record.Seq == 0 {
			continue
		}
		event, _ := record.Event() // A wrong event fails the comparison at the end.
		r.mu.Lock()
		r.heard[session.Name] = append(r.heard[session.Name], event)
		r.mu.Unlock()
	}
}

// addTurns notes the outcomes so far, and fills the Session's queue. Under light load it adds at most one Turn.
func (r *chaosRun) addTurns(c *cluster, session *v1alpha1.Session, lightLoad bool) {
	unfinished := 0
	for _, turn := range c.turnsOf(session) {
		if turn.Finished() {
			r.outcomes[turn.Name] = cmp.Or(r.outcomes[turn.Name], reasonOf(&turn))
		} else {
			unfinished++
		}
	}
	wanted := 3
	if lightLoad {
		wanted = r.random.IntN(2)
	}
	for range wanted - unfinished {
		c.send(session, r.newPrompt())
	}
}

// startAndKill runs the server under load, and kills it at a random moment.
func (r *chaosRun) startAndKill() {
	if r.random.IntN(6) == 0 { // A further kill, during start-up and recovery.
		starting := start(r.host.Command(append([]string{"up"}, r.flags()...)...))
		time.Sleep(time.Duration(r.random.IntN(400)) * time.Millisecond)
		starting.Kill().Wait()
	}
	c := up(r.host, r.flags()...)
	if r.sessions == nil {
		r.createSessions(c)
	}
	lightLoad := r.random.IntN(2) == 0 // Only a node with room to spare starts standbys.
	following, stop := context.WithCancel(ctx)
	var followers sync.WaitGroup
	for _, session := range r.sessions {
		followers.Go(func() { r.follow(following, c, session) })
		r.addTurns(c, session, lightLoad)
	}
	time.Sleep(time.Duration(r.random.IntN(2000)) * time.Millisecond)
	Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
	stop()
	followers.Wait()
	if r.random.IntN(2) == 0 { // Otherwise the next server finds the trees while they end.
		Eventually(r.children.alive).Should(BeEmpty())
	}
}

// expectIntact runs a last Turn, checks all that has happened in the Session, and returns its Turns.
func (r *chaosRun) expectIntact(c *cluster, session *v1alpha1.Session) []v1alpha1.Turn {
	last := r.newPrompt()
	Expect(c.run(session, last)).To(have.Succeeded())
	conversation := model.Requests(last)[0].Body
	Expect(strings.Count(conversation, `"tool_call_id"`)).To(Equal(strings.Count(conversation, `"arguments"`)), "each call has its result")
	all := expectConsistentLog(c, session)
	heard := r.heard[session.Name]
	Expect(slices.EqualFunc(all[:len(heard)], heard, func(a, b events.Event) bool { return reflect.DeepEqual(a, b) })).To(BeTrue())

	ledger := read(session.Status.WorkDir, "ledger")
	turns := c.turnsOf(session)
	for _, turn := range turns {
		code := reasonOf(&turn)
		name := strings.Fields(turn.Spec.Prompt)[0]
		Expect(code).To(And(BeElementOf(reason.Completed, reason.Interrupted), Equal(cmp.Or(r.outcomes[turn.Name], code))), turn.Name)
		ran := strings.Count(ledger, name+"\n")
		sentWhole := strings.Count(conversation, `":"`+turn.Spec.Prompt+`"`)
		if code == reason.Completed {
			Expect([]int{ran, sentWhole}).To(Equal([]int{1, 1}), turn.Name)
		}
		Expect(max(ran, sentWhole)).To(BeNumerically("<=", 1), turn.Name)
		Expect(strings.Count(conversation, `":"`+name+` `)).To(Equal(sentWhole), "no prompt is sent in part")
	}
	return turns
}

var _ = Describe("chaos:", Label("concurrent"), SpecPriority(1), func() {
	It("nothing is lost, repeated, orphaned or stuck on either engine when the server is killed at random", func() {
		r := &chaosRun{
			random:   pieces.Seeded(GinkgoRandomSeed()),
			children: newSleepers(),
			host:     newHost(),
			outcomes: map[string]string{},
			heard:    map[string][]events.Event{},
		}
		for range *kills {
			r.startAndKill()
		}

		c := up(r.host, r.flags()...)
		tally := map[string]int{}
		count := 0
		for _, session := range r.sessions {
			for _, turn := range r.expectIntact(c, session) {
				tally[session.Status.Engine+" "+reasonOf(&turn)]++
				count++
			}
		}
		Expect(count).To(Equal(len(r.prompts)))
		Expect(r.children.alive()).To(BeEmpty())
		Expect(c.Stop()).To(Succeed()) // This stops its standbys too.
		Expect(processesIn(r.host.DataDir())).To(BeEmpty())
		AddReportEntry("outcomes", fmt.Sprint(*kills, " kills: ", tally))
	})
})
