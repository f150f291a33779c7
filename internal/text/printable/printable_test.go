package printable_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/internal/text/printable"
)

var _ = It("lets kubectl print every character as YAML", func() {
	var all strings.Builder
	for character := range rune(0x11000) {
		all.WriteRune(character)
	}
	asYAML := func(text string) error {
		encoded, err := json.Marshal(text)
		Expect(err).NotTo(HaveOccurred())
		_, err = yaml.JSONToYAML(encoded)
		return err
	}
	Expect(asYAML(all.String())).NotTo(Succeed())
	Expect(asYAML(printable.Text(all.String()))).To(Succeed())
})

var _ = It("changes nothing else", func() {
	Expect(printable.Text("é\t\x1b[1m\n😀 \u0080\xff")).To(Equal("é\t\x1b[1m\n😀 \\u0080\uFFFD"))
})
