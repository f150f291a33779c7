package e2e

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os"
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

func (c *cluster) turnsOf(session *v1alpha1.Session) []v1alpha1.Turn {
	GinkgoHelper()
	var turns v1alpha1.TurnList
	Expect(c.List(ctx, &turns, client.MatchingFields{"spec.sessionName": session.Name})).To(Succeed())
	return turns.Items
}

func reasonOf(turn *v1alpha1.Turn) string {
	return meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionSucceeded).Reason
}

// expectSound checks that the databases are intact, that seq has no gap, and that the Session's
// Turns stand in its log one after the other, each complete and as its status says.
func expectSound(c *cluster, session *v1alpha1.Session) []events.Event {
	GinkgoHelper()
	for _, file := range []string{"state.db", "events.db"} {
		db, err := sql.Open("sqlite3", sqlitefile.DSN(filepath.Join(c.DataDir(), file)))
		Expect(err).NotTo(HaveOccurred())
		var verdict string
		Expect(db.QueryRow("PRAGMA integrity_check").Scan(&verdict)).To(Succeed())
		Expect([]any{verdict, db.Close()}).To(Equal([]any{"ok", nil}))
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
	turns, next := c.turnsOf(session), int64(1)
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

// witness remembers what clients were told before a crash.
type witness struct {
	mu       sync.Mutex
	heard    map[string][]events.Event
	outcomes map[string]string
}

func (w *witness) follow(ctx context.Context, c *cluster, session *v1alpha1.Session) {
	w.mu.Lock()
	query := piloopclient.Query{Session: client.ObjectKeyFromObject(session), After: int64(len(w.heard[session.Name]))}
	w.mu.Unlock()
	for record, err := range c.Logs.Follow(ctx, query) {
		if event, _ := record.Event(); err == nil && record.Seq != 0 {
			w.mu.Lock()
			w.heard[session.Name] = append(w.heard[session.Name], event)
			w.mu.Unlock()
		}
	}
}

var _ = It("chaos: nothing is lost, repeated, orphaned or stuck on either engine when the server is killed at random", Label("concurrent"), func() {
	const sessionCount, backlog = 4, 3
	random, children, host := pieces.Seeded(GinkgoRandomSeed()), newBrood(), newHost()
	seen := &witness{heard: map[string][]events.Event{}, outcomes: map[string]string{}}
	flags := append(modelFlags(), "--max-turns=3", "--standby=2")
	nap := "sleep " + string(children)
	// Longer than a pipe, so that a kill can fall in the middle of sending it.
	filler := strings.Repeat(" ", 70<<10)
	var prompts []string
	newPrompt := func() string {
		name := unique("chaos")
		prompts = append(prompts, model.On(name+filler[:random.IntN(8)/7*len(filler)]+" end.",
			scripted.Reply{Chunks: []string{"At ", "work."}, Calls: scripted.Bash(fmt.Sprintf(
				`echo %s >>ledger; (env -i setsid /bin/%s >/dev/null 2>&1 &); sleep 0.%d`, name, nap, random.IntN(3))).Calls},
			scripted.Say("Done.")))
		return prompts[len(prompts)-1]
	}

	var sessions []*v1alpha1.Session
	for range *kills {
		if random.IntN(6) == 0 { // A further kill, during start-up and recovery.
			starting := start(host.Command(append([]string{"up"}, flags...)...))
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
			starting.Kill().Wait()
		}
		c := up(host, flags...)
		for len(sessions) < sessionCount {
			// No compaction, whose summaries would quote the prompts.
			c.kubectl("patch", "settings", "default", "--type=json", "-p", `[{"op":"add","path":"/spec/models/0/contextWindow","value":100000000}]`)
			c.useEngine([]string{v1alpha1.EnginePi, v1alpha1.EngineBuiltin}[len(sessions)%2])
			sessions = append(sessions, c.newSession())
		}
		calm := random.IntN(2) == 0 // Only a node with room to spare starts standbys.
		following, stop := context.WithCancel(ctx)
		var followers sync.WaitGroup
		for _, session := range sessions {
			followers.Go(func() { seen.follow(following, c, session) })
			waiting := 0
			for _, turn := range c.turnsOf(session) {
				if turn.Finished() {
					seen.outcomes[turn.Name] = cmp.Or(seen.outcomes[turn.Name], reasonOf(&turn))
				} else {
					waiting++
				}
			}
			for ; waiting < backlog && (!calm || waiting == 0 && random.IntN(2) == 0); waiting++ {
				c.send(session, newPrompt())
			}
		}
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		stop()
		followers.Wait()
		if random.IntN(2) == 0 { // Otherwise the next server meets the trees as they end.
			Eventually(children.alive).Should(BeEmpty())
		}
	}

	c, tally, count := up(host, flags...), map[string]int{}, 0
	for _, session := range sessions {
		last := newPrompt()
		Expect(c.run(session, last)).To(have.Succeeded())
		conversation := model.Requests(last)[0].Body
		Expect(strings.Count(conversation, `"tool_call_id"`)).To(Equal(strings.Count(conversation, `"arguments"`)), "each call has its result")
		all := expectSound(c, session)
		heard := seen.heard[session.Name]
		Expect(slices.EqualFunc(all[:len(heard)], heard, func(a, b events.Event) bool { return reflect.DeepEqual(a, b) })).To(BeTrue())

		ledger := read(session.Status.WorkDir, "ledger")
		for _, turn := range c.turnsOf(session) {
			code, name := reasonOf(&turn), strings.Fields(turn.Spec.Prompt)[0]
			tally[session.Status.Engine+" "+code]++
			count++
			Expect(code).To(And(BeElementOf(reason.Completed, reason.Interrupted), Equal(cmp.Or(seen.outcomes[turn.Name], code))), turn.Name)
			ran, whole := strings.Count(ledger, name+"\n"), strings.Count(conversation, `":"`+turn.Spec.Prompt+`"`)
			if code == reason.Completed {
				Expect([]int{ran, whole}).To(Equal([]int{1, 1}), turn.Name)
			}
			Expect(max(ran, whole)).To(BeNumerically("<=", 1), turn.Name)
			Expect(strings.Count(conversation, `":"`+name+` `)).To(Equal(whole), "no prompt is sent in part")
		}
	}
	Expect(count).To(Equal(len(prompts)))
	Expect(children.alive()).To(BeEmpty())
	Expect(c.Stop()).To(Succeed()) // And its standbys with it.
	Expect(processesIn(host.DataDir())).To(BeEmpty())
	AddReportEntry("outcomes", fmt.Sprint(*kills, " kills: ", tally))
})

// processesIn lists the processes whose working directory is below dir.
func processesIn(dir string) (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir) {
			found = append(found, link)
		}
	}
	return found
}
