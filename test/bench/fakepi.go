package main

import (
	"os"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/test/rig"
)

// fakePi replaces Pi where only piloop's own share is measured, or where Pi would take hours. It starts no process,
// adds a kilobyte to the conversation as a real Turn does, and answers at once. It runs any prompt but hello as a script.
const fakePi = `while [ "$1" != --session ]; do shift; done
read -r header <"$2"
read -r prompt || [ -n "$prompt" ] || exit
leaf=null; [ -e "$HOME/leaf" ] && read -r leaf <"$HOME/leaf"
read -r id </proc/sys/kernel/random/uuid; echo "\"$id\"" >"$HOME/leaf"
printf '{"type":"message","id":"%s","parentId":%s,"text":"%01000d"}\n' "$id" "$leaf" 0 >>"$2"
echo "$header"; echo '{"type":"turn_start"}'
[ "$prompt" = Hello. ] || eval "$prompt"
echo '{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"ok"}],` +
	`"usage":{"input":1,"output":1},"stopReason":"stop"}}'
echo '{"type":"agent_settled"}'`

// largeOutput makes the fake print what Pi prints for 21 images of 9 MB: each is in a tool's result, and is then repeated.
const largeOutput = `image() { head -c 12000000 /dev/zero | tr '\0' A; }; for i in $(seq 21); do ` +
	`echo '{"type":"message_end","message":{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"read","arguments":{}}],` +
	`"usage":{"input":1,"output":1},"stopReason":"toolUse"}}'; ` +
	`printf '{"type":"message_end","message":{"role":"toolResult","toolCallId":"c","isError":false,` +
	`"content":[{"type":"image","mimeType":"image/png","data":"'; image; echo '"}]}}'; ` +
	`printf '{"type":"turn_end","data":"'; image; echo '"}'; done`

func (b *bench) startWithFakePi(dir string) *server {
	bin := filepath.Join(dir, "fake-pi")
	check(os.MkdirAll(bin, 0o700))
	path := must(rig.WritePi(bin, fakePi))
	return b.startOn(rig.NewHost(rig.Binary(), dir, "PATH="+path))
}

func benchOutput(b *bench) {
	s := b.startWithFakePi(b.dir)
	session := s.open(rig.NewSession("large"))
	s.runTurn(session, hello)
	start := time.Now()
	growth := s.peakGrowth(func() { expectRequests(s.runTurn(session, largeOutput), 22) })
	r := absolute("500 MB of output in lines of 12 MB", growth, 100, "MB more")
	r.piloop = time.Since(start).Round(time.Millisecond).String()
	b.report(r)
}
