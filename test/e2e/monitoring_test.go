package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func scrape(pod *rig.Pod) string {
	GinkgoHelper()
	text, err := pod.Metrics()
	Expect(err).NotTo(HaveOccurred())
	return text
}

// metrics are those of all processes.
func (c *cluster) metrics() string {
	GinkgoHelper()
	if c.real == nil {
		return c.kubectl("get", "--raw", "/metrics")
	}
	text := scrape(c.real.Controller)
	for _, node := range c.real.Nodes {
		text += scrape(node)
	}
	return text
}

func samples(metrics, series string) (values []string) {
	for _, match := range regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(series)+` (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		values = append(values, match[1])
	}
	return values
}

func sample(metrics, series string) string { return strings.Join(samples(metrics, series), " ") }

func total(metrics, series string) (sum float64) {
	for _, text := range samples(metrics, series) {
		value, err := strconv.ParseFloat(text, 64)
		Expect(err).NotTo(HaveOccurred())
		sum += value
	}
	return sum
}

func monitoring(file string) string { return filepath.Join(rig.Root(), "config", "monitoring", file) }

func promtool(stdin string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, rig.Promtool(), args...)
	command.Stdin = strings.NewReader(stdin)
	return command
}

var _ = everywhere("monitoring", func() {
	It("counts a Turn, its tokens and its cost once, and has each metric that the rules and the dashboard use", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "priced"})
		before := shared.metrics()
		_, release := shared.sendAndHold(session)
		second := shared.send(session, script(scripted.Refuse(401, "bad key")))
		Eventually(func() float64 { return total(shared.metrics(), "piloop_sessions_busy") }).Should(BeNumerically(">=", 1))
		release()
		shared.finished(second.Name)

		grown := func(series string) func() float64 {
			return func() float64 { return total(shared.metrics(), series) - total(before, series) }
		}
		for series, by := range map[string]float64{
			`piloop_turns_finished_total{reason="model_request_failed"}`: 1, `piloop_cost_usd_total{model="priced"}`: 0.00045,
			`piloop_tokens_total{kind="input",model="priced"}`: 100, `piloop_tokens_total{kind="output",model="priced"}`: 10,
		} {
			Eventually(grown(series)).Should(BeNumerically("~", by, 1e-9), series)
		}
		for _, name := range []string{"queue_wait", "first_request", "duration"} { // An earlier spec's Turn may end meanwhile.
			Eventually(grown("piloop_turn_"+name+"_seconds_count")).Should(BeNumerically(">=", 2), name)
		}

		used := regexp.MustCompile(`piloop_\w+`).FindAllString(read(monitoring("rules.yaml"))+read(monitoring("dashboard.json")), -1)
		Expect(len(used)).To(BeNumerically(">", 20))
		Eventually(func() []string {
			metrics := shared.metrics()
			return slices.DeleteFunc(slices.Clone(used), func(name string) bool {
				return regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics)
			})
		}).Should(BeEmpty())
		Expect(shared.metrics()).NotTo(ContainSubstring(session.Name))
	})

	It("shows each object's events in kubectl describe", func() {
		name := unique("later")
		turn := shared.send(rig.NewSession(name), script(scripted.Bash("sleep 0.5"), scripted.Refuse(401, "bad key")))
		shared.await(turn, have.Waiting(reason.SessionNotFound))
		shared.apply(manifest("Session", name, struct{}{}))
		eventsOf := func(object string) func() string {
			return func() string { return between(shared.kubectl("describe", object), "\nEvents:", "\x00") }
		}
		Eventually(eventsOf("turn/" + turn.Name)).Should(And(MatchRegexp(`Warning +session_not_found .* piloop-controller`),
			MatchRegexp(`Normal +running .* piloop-node`), MatchRegexp(`Warning +model_request_failed .*bad key`)))
		Eventually(eventsOf("session/" + name)).Should(And(MatchRegexp(`Normal +bound .* is on node`), MatchRegexp(`Normal +ready `)))
	})
})

var _ = onBuiltin("monitoring", func() {
	It("writes a Turn's status only a few times a second, however fast its usage grows", func() {
		turn := shared.send(shared.newSession(), calling(differentReads(100)...))
		begun := time.Now()
		versions := 0
		Expect(rig.Await(withinAMinute(), shared, &v1alpha1.TurnList{}, turn, func() bool {
			versions++
			return turn.Finished()
		})).To(Succeed())
		const transitions = 8
		Expect(turn.Status.Usage.Requests).To(BeEquivalentTo(101))
		Expect(versions).To(BeNumerically("<=", transitions+int(time.Since(begun)/change.ProgressInterval)))
	})
})

var _ = Describe("promtool", func() {
	It("accepts the rules, and each alert fires on its own cause alone", func() {
		succeeds(promtool("", "check", "rules", monitoring("rules.yaml")))
		succeeds(promtool("", "test", "rules", "testdata/alerts.yaml"))
	})

	It("accepts the queries of the dashboard", func() {
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		Expect(json.Unmarshal([]byte(read(monitoring("dashboard.json"))), &dashboard)).To(Succeed())
		rules := "groups:\n- name: dashboard\n  rules:\n"
		path := filepath.Join(tempDir(), "rules.yaml")
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", len(rules),
					regexp.MustCompile(`\$__\w+`).ReplaceAllString(target.Expr, "5m"))
			}
		}
		write(path, rules)
		Expect(succeeds(promtool("", "check", "rules", path))).To(MatchRegexp(`SUCCESS: \d\d rules`))
	})

	It("accepts the names and types of piloop's own metrics", func() {
		own := regexp.MustCompile(`(?m)^(# \w+ )?piloop_.*\n`).FindAllString(shared.metrics(), -1)
		Expect(own).NotTo(BeEmpty())
		succeeds(promtool(strings.Join(own, ""), "check", "metrics"))
	})
})
