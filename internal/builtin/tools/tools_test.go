package tools

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/have"
)

type object = map[string]any

var (
	dir     string
	offered []Tool
)

var _ = BeforeEach(func() {
	top, err := filepath.EvalSymlinks(GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	dir = top
	sh("mkdir moved temp skill; ln -s moved work; echo skill >skill/file; echo private >private")
	dir = filepath.Join(top, "work")
	processes := &sandbox.Group{}
	offered = New(engine.Turn{
		WorkDir: dir,
		Tools:   []string{"read", "bash", "edit", "write", "grep", "find", "ls"},
		Sandbox: sandbox.Spec{
			Confinement: sandbox.Unconfined,
			Mark:        rand.Text(),
			Own:         confine.Paths{Write: []string{dir, top + "/temp"}, Read: []string{top + "/skill"}},
			Env:         []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + top + "/temp"},
		},
	}, processes)
	DeferCleanup(processes.Close, time.Minute)
})

func sh(script string) string {
	GinkgoHelper()
	command := exec.CommandContext(context.Background(), "bash", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return string(output)
}

// use returns a call's result, with a mark before that of a failure.
func use(name string, arguments any) string {
	input, raw := arguments.(string)
	if !raw {
		encoded, _ := json.Marshal(arguments)
		input = string(encoded)
	}
	for _, tool := range offered {
		if tool.Name != name {
			continue
		}
		var result engine.ToolResult
		action, err := tool.Bind(&llm.Call{Input: input})
		if err == nil {
			result, err = action.Run(context.Background())
		}
		if err != nil {
			return "ERROR " + err.Error()
		}
		for _, image := range result.Images {
			result.Text += " " + image.MIMEType
		}
		return tool.Fit(result.Text)
	}
	panic(name)
}

func edits(pairs ...string) object {
	var all []object
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, object{"oldText": pairs[i], "newText": pairs[i+1]})
	}
	return object{"path": "file", "edits": all}
}

var _ = DescribeTable("arguments", func(input string, want OmegaMatcher) {
	sh("seq 3 >file")
	Expect(use("read", input)).To(want)
},
	Entry("may have nulls and unknown names", `{"path":"file","offset":null,"why":"to look","Path":"other"}`, Equal("1\n2\n3\n")),
	Entry("may write a whole number as a fraction", `{"path":"file","offset":3.0}`, Equal("3\n")),
	Entry("must be JSON", `{"path":"fi`, have.Words("ERROR", "not a JSON object")),
	Entry("must be an object", `null`, have.Words("ERROR", "not a JSON object")),
	Entry("must be there", ``, have.Words("ERROR", "required", "path")),
	Entry("must have their types", `{"path":"file","limit":"two"}`, have.Words("ERROR", "limit", "integer")),
	Entry("may write a number as text", `{"path":"file","offset":"3","limit":9.5}`, Equal("3\n")),
	Entry("may begin before the first line", `{"path":"file","offset":-1}`, Equal("1\n2\n3\n")),
)

var _ = DescribeTable("edit takes each form that Pi's takes", func(input string) {
	sh("echo 'one 2' >file; cp file 'it’s at 9\u202fAM.txt'")
	Expect(use("edit", strings.ReplaceAll(input, "DIR", dir))).To(HavePrefix("Made 1 edit"))
	Expect(sh("cat file it*")).To(ContainSubstring("one 3"))
},
	Entry("edits as JSON in a string", `{"path":"file","edits":"[{\"oldText\":\"2\",\"newText\":\"3\"}]"}`),
	Entry("one edit for a list", `{"path":"file","edits":{"oldText":"2","newText":"3"}}`),
	Entry("one edit in a string", `{"path":"file","edits":"{\"oldText\":\"2\",\"newText\":\"3\"}"}`),
	Entry("an edit beside the path", `{"path":"file","oldText":"2","newText":"3"}`),
	Entry("numbers for text, and names that it does not know", `{"path":"file","edits":[{"oldText":2,"newText":3,"NewText":"4"}]}`),
	Entry("a URL", `{"path":"file://DIR/file","oldText":"2","newText":"3"}`),
	Entry("a plain space for one that cannot be seen", `{"path":"it’s at 9 AM.txt","oldText":"2","newText":"3"}`),
)

var _ = DescribeTable("a file that is not UTF-8", func(newText, result, content string) {
	sh(`printf 'n = 1 \xe4' >file`)
	Expect(use("read", object{"path": "file"})).To(ContainSubstring("not UTF-8"))
	Expect(use("edit", edits("n = 1", newText))).To(ContainSubstring(result))
	Expect(sh("cat file")).To(Equal(content))
},
	Entry("keeps its other bytes", "n = 2", "Made", "n = 2 \xe4"),
	Entry("gets no text in a second encoding", "ö = 2", "only ASCII", "n = 1 \xe4"),
)

var _ = Describe("read", func() {
	DescribeTable("leads through a whole file, within the limits", func(script string, pages int) {
		sh(script + " >file")
		var whole strings.Builder
		for offset := 1; offset != 0; pages-- {
			text, note, _ := strings.Cut(use("read", object{"path": "file", "offset": offset}), "\n[")
			Expect(len(text)).To(BeNumerically("<=", maxBytes))
			Expect(strings.Count(text, "\n")).To(BeNumerically("<=", maxLines))
			whole.WriteString(text)
			_, next, _ := strings.Cut(note, "offset=")
			offset = 0
			_, _ = fmt.Sscan(strings.TrimSuffix(next, ".]"), &offset)
		}
		Expect([]any{whole.String(), pages}).To(Equal([]any{sh("cat file"), 0}))
	},
		Entry("of exactly one page", "seq 2000", 1),
		Entry("of many lines", "seq 4001", 3),
		Entry("of long lines", "seq -f %0999g 120", 3),
		Entry("with CRLF and no last line end", `printf 'a\r\nb'`, 1),
	)

	DescribeTable("says what it cannot show", func(script string, offset int, want ...string) {
		sh(script)
		Expect(use("read", object{"path": "file", "offset": offset})).To(have.Words(want...))
	},
		Entry(nil, "true", 0, "ERROR file: no such file"),
		Entry(nil, "touch file", 0, "(no output)"),
		Entry(nil, "mkdir file", 0, "ERROR", "directory"),
		Entry(nil, "mkfifo file", 0, "ERROR", "not a regular file"),
		Entry(nil, `printf 'a\0b' >file`, 0, "ERROR", "neither UTF-8 text nor an image"),
		Entry(nil, "seq 3 >file", 4, "ERROR", "has 3 lines"),
		Entry(nil, "(printf %0200000d 1; echo; echo next) >file", 1, "Line 1 is cut", "offset=2"),
		Entry(nil, "(printf %0200000d 1; echo; echo next) >file", 2, "next"),
	)
})

var _ = Describe("edit", func() {
	DescribeTable("changes what it is asked to, and no other byte", func(before, after string, pairs ...string) {
		Expect(os.WriteFile(filepath.Join(dir, "file"), []byte(before), 0o600)).To(Succeed())
		Expect(use("edit", edits(pairs...))).To(HavePrefix("Made"))
		Expect(sh("cat file")).To(Equal(after))
	},
		Entry("in any order, against the file as it was", "a b c", "b a c", "b", "a", "a", "b"),
		Entry("side by side", "ab", "", "a", "", "b", ""),
		Entry("with CRLF", "a\r\nb\r\nc\r\n", "a\r\n1\r\n2\r\n", "b\nc", "1\n2"),
		Entry("with CRLF, from a line's end", "a\r\nb\r\n", "a\r\nx\r\n", "\nb", "\r\nx"),
		Entry("with CRLF, up to a line's end", "a\r\nb", "1\r\nb\r\nc", "a", "1", "b", "b\nc"),
		Entry("with mixed line ends", "a\r\nb\nc\r\n", "a\r\n1\n2\nc\r\n", "b", "1\n2"),
		Entry("with a byte-order mark and another encoding", "\ufeffa \xe9", "\ufeff$1 \xe9", "a", "$1"),
	)

	DescribeTable("makes no edit if one fails", func(why string, pairs ...string) {
		sh("printf 'one two aaa' >file")
		Expect(use("edit", edits(pairs...))).To(have.Words("ERROR", why))
		Expect(sh("cat file; ls -A")).To(Equal("one two aaafile\n"))
	},
		Entry(nil, "edit 2 is not in it", "one", "1", "Two", "2"),
		Entry(nil, "more than once", "one", "1", "aa", "b"),
		Entry(nil, "edits 1 and 2 overlap", "one t", "1", "two", "2"),
		Entry(nil, "minLength", "", "1"),
		Entry(nil, "the same", "one", "one"),
	)

	It("keeps a file's mode, and a link to it", func() {
		sh("echo a >real; chmod 751 real; ln -s $PWD/real file")
		use("edit", edits("a", "b"))
		Expect(sh("cat real; stat -c %a real; test -L file")).To(Equal("b\n751\n"))
	})
})

var _ = Describe("the file tools", func() {
	It("write where they may, with directories, and only read elsewhere", func() {
		Expect(use("write", object{"path": "a/b/c", "content": "new"})).To(HavePrefix("Wrote"))
		Expect(use("write", object{"path": "$TMPDIR/c", "content": "temp"})).To(HavePrefix("Wrote"))
		Expect(sh("cat a/b/c ../temp/c")).To(Equal("newtemp"))
		Expect(use("read", object{"path": "../skill/file"})).To(Equal("skill\n"))
		Expect(use("write", object{"path": "../skill/file", "content": ""})).To(ContainSubstring("out of this tool's reach"))
		Expect(use("grep", object{"pattern": ".", "path": ".."})).To(ContainSubstring("out of this tool's reach"))
	})

	It("never leave by a link that is swapped while they run", func() {
		swapper := exec.CommandContext(context.Background(), "bash", "-c",
			"mkdir in; echo public >in/private; until [ -e stop ]; do ln -sfn in way; ln -sfn .. way; done")
		swapper.Dir = dir
		Expect(swapper.Start()).To(Succeed())
		DeferCleanup(func() { // A signal would leave its last ln to race with the removal of the directory.
			sh("touch stop")
			Expect(swapper.Wait()).To(Succeed())
		})
		Eventually(use).WithArguments("read", object{"path": "way/private"}).Should(Equal("public\n"))
		for range 5000 {
			Expect(use("read", object{"path": "way/private"})).NotTo(Equal("private\n"))
		}
	})
})

var _ = Describe("searching", func() {
	BeforeEach(func() {
		sh(`mkdir -p app/{.git,src/deep,build}; cd app; printf '/build\r\n*.log\n!kept.log\n' >.gitignore
			echo generated.go >src/.gitignore; ln -s ../../private link; mkfifo pipe
			printf 'one\ntwo\nNeedle(x)\nfour\nfive\n' >src/main.go; printf 'needle\0' >binary
			echo needle | tee .git/config build/out.go src/generated.go src/deep/a.go src/x.log kept.log >/dev/null`)
	})

	DescribeTable("finds what git would not ignore", func(tool string, arguments object, want string) {
		Expect(use(tool, arguments)).To(Equal(want))
	},
		Entry(nil, "find", object{"pattern": "*.go"}, "app/src/deep/a.go\napp/src/main.go\n"),
		Entry(nil, "find", object{"pattern": "src/*.{go,log}", "path": "app"}, "app/src/main.go\n"),
		Entry(nil, "find", object{"pattern": "*.log", "path": "app/src"}, "No file matches."),
		Entry(nil, "find", object{"pattern": "*", "path": "app/build"}, "app/build/out.go\n"),
		Entry(nil, "grep", object{"pattern": "needle|private"}, "app/kept.log:1: needle\napp/src/deep/a.go:1: needle\n"),
		Entry(nil, "grep", object{"pattern": "needle(", "literal": true, "ignoreCase": true, "glob": "*.go", "context": 1},
			"app/src/main.go-2- two\napp/src/main.go:3: Needle(x)\napp/src/main.go-4- four\n"),
		Entry(nil, "grep", object{"pattern": "^f", "path": "app/src/main.go"}, "app/src/main.go:4: four\napp/src/main.go:5: five\n"),
		Entry(nil, "ls", object{"path": "app/src"}, ".gitignore\ndeep/\ngenerated.go\nmain.go\nx.log\n"),
	)

	DescribeTable("agrees with git", func(lines string) {
		sh(`git init -q own; cd own; mkdir -p src/sub 'b{r}'
			touch x.js src/y.js src/a.go src/sub/x.go src/sub/z.go 'b{r}/f' '#f'
			printf '` + lines + `' >.gitignore`)
		found := strings.Fields(use("find", object{"pattern": "*", "path": "own"}))
		found = slices.DeleteFunc(found, func(name string) bool { return strings.HasSuffix(name, "/") })
		Expect(found).To(ConsistOf(strings.Fields(sh("git -C own ls-files --others --exclude-standard | sed s,^,own/,"))))
	},
		Entry(nil, `*.js\n!src/\n`),
		Entry(nil, `src/**\n!src/sub/\n!src/sub/x.go\n`),
		Entry(nil, `/*\n!/src\n/src/*.go \n`),
		Entry(nil, `b{r}\n\\#f\n# x.js\n**/sub\nx.js/\n`),
	)

	It("says when there is more, and what is wrong", func() {
		Expect(use("grep", object{"pattern": "needle", "limit": 1})).To(HavePrefix("app/kept.log:1: needle\n\n[There are more"))
		Expect(use("grep", object{"pattern": "("})).To(HavePrefix("ERROR"))
		Expect(use("ls", object{"path": "app/pipe"})).To(HavePrefix("ERROR"))
		for _, glob := range []string{"[", strings.Repeat("{*,*}", 25), "/app/*", "!*.js"} {
			Expect(use("find", object{"pattern": glob})).To(HavePrefix("ERROR"), glob)
		}
	})
})

var _ = It("a node's tool with a cycle in its schema is left to check its own arguments", func() {
	const cycle = `{"properties":{"a":{"$ref":"#/$defs/A"}},"$defs":{"A":{"anyOf":[{"type":"string"},{"$ref":"#/$defs/A"}]}}}`
	check := func(schema string) error {
		_, err := FromNode(engine.NodeTool{Schema: []byte(schema)}, nil).Bind(&llm.Call{Input: `{"a":"x"}`})
		return err
	}
	Expect(check(cycle)).To(Succeed())
	Expect(check(`{"required":["b"]}`)).To(MatchError(ContainSubstring("schema")))
})

var _ = Describe("bash", func() {
	run := func(command string) string { return use("bash", object{"command": command}) }

	DescribeTable("returns", func(command string, want OmegaMatcher) { Expect(run(command)).To(want) },
		Entry("both outputs in order", "echo 1; echo 2 >/dev/stderr; echo 3", Equal("1\n2\n3\n")),
		Entry("blank lines", `printf '\n\na'`, Equal("\n\na")),
		Entry("with no input", "cat", Equal("(no output)")),
		Entry("a failure", "echo no; exit 3", Equal("ERROR no\n\n[The command failed: exit status 3.]")),
		Entry("while a job of its own prints on", "yes >&2 & sleep 0.05", ContainSubstring("y\ny\n")),
		Entry("exactly the limit whole", "seq 2000", And(HavePrefix("1\n"), HaveSuffix("\n2000\n"))),
		Entry("the last lines", "seq 2001",
			And(HavePrefix("2\n3\n"), ContainSubstring("\n2001\n\n[This is the end of 8898 bytes. All are in "))),
		Entry("the last whole lines", "seq -f %0999g 1000", HavePrefix(strings.Repeat("0", 996)+"950\n")),
		Entry("the end of one long line", "printf %0300000d 7",
			And(HavePrefix("000"), ContainSubstring("07\n\n[This is the end of 300000 bytes"))),
		Entry("the end of a flood", "head -c 100M /dev/zero | tr '\\0' y", ContainSubstring("The first 64 MiB are in")),
		Entry("valid text", `printf 'a\xffb'`, Equal("a\uFFFDb")),
	)

	It("kills a command at its timeout, and keeps its output so far", func() {
		Expect(use("bash", object{"command": "echo so far; sleep 600", "timeout": 1})).
			To(Equal("ERROR so far\n\n[The command failed: it was killed at its timeout of 1s.]"))
	})

	It("names the signal that ended a command, and goes on after a command has killed its parent", func() {
		Expect(run("kill -TERM $$")).To(Equal("ERROR [The command failed: signal: terminated.]"))
		Expect(run("kill -KILL $PPID; sleep 600")).To(ContainSubstring("its parent process was ended"))
		Expect(run("echo again")).To(Equal("again\n"))
	})

	It("keeps all of a long output", func() {
		_, path, _ := strings.Cut(strings.TrimSuffix(run("seq 200000"), "]"), "All are in ")
		sh("seq 200000 | cmp - " + path)
	})
})
