package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/scripted"
)

var _ = onEachEngine("the tools", func() {
	It("change no byte that they were not asked to, and garble no file in silence", func() {
		session := shared.newSession()
		edit := func(path, oldText, newText string) scripted.Reply {
			return scripted.Use("edit", object{"path": path, "edits": []object{{"oldText": oldText, "newText": newText}}})
		}
		turn := shared.run(session, calling(
			scripted.Bash(`printf 'n = 1 # gr\xf6\xdfe\n' >latin; printf 'x² = “a” – 1 \n' >quotes
			printf 'a\0b\0' >wide; printf '\xef\xbb\xbfa\r\nb\nc' >mixed`),
			edit("latin", "n = 1", "n = 2"), edit("quotes", `"a"`, "b"), edit("mixed", "b", "B"),
			scripted.Use("read", object{"path": "latin"}), scripted.Use("read", object{"path": "wide"})))
		results := shared.results(turn)
		dir := shared.kubectl("get", "session", session.Name, "-o", "jsonpath={.status.workDir}")

		Expect([]string{results[1], read(dir, "latin")}).To(Or(
			HaveExactElements(HavePrefix("Made"), "n = 2 # gr\xf6\xdfe\n"),
			HaveExactElements(have.Words("ERROR", "not UTF-8"), "n = 1 # gr\xf6\xdfe\n")))
		Expect([]string{results[2], read(dir, "quotes")}).
			To(HaveExactElements(have.Words("ERROR", "copy the text exactly"), "x² = “a” – 1 \n"))
		Expect(read(dir, "mixed")).To(Equal("\ufeffa\r\nB\nc"))
		Expect(results[4:]).To(HaveEach(ContainSubstring("iconv")))
	})

	It("make an edit of what another in the same answer writes", func() {
		edit := func(from, to string) scripted.Reply {
			return scripted.Use("edit", object{"path": "count", "edits": []object{{"oldText": from, "newText": to}}})
		}
		turn := shared.run(shared.newSession(),
			calling(scripted.Bash("echo one >count"), together(edit("one", "two"), edit("two", "three")), scripted.Bash("cat count")))
		Expect(shared.results(turn)[3]).To(Equal("three\n"))
	})

	It("do not wait for a job that keeps printing, and let it run on", func() {
		turn := shared.run(shared.newSession(), calling(
			scripted.Bash("(while sleep 0.05; do echo tick; echo >>ticks; done) & seq 1000"),
			scripted.Bash("rm -f ticks; until [ $(cat ticks 2>/dev/null | wc -l) -gt 3 ]; do sleep 0.05; done; echo alive")))
		Expect(shared.results(turn)).To(HaveExactElements(ContainSubstring("999\n1000\n"), "alive\n"))
	})

	It("wait for no editor and no pager", func() {
		Expect(shared.output(shared.newSession(),
			`git init -q app; cd app; git config core.editor 'sleep 600;:'; git config core.pager 'sleep 600'
			git commit --allow-empty 2>&1; git commit -qm first --allow-empty
			git commit -q --amend --allow-empty; git rebase -qi --root; git -p log --format=%s`)).To(
			have.Words("empty commit message", "first\n"))
	})
})
