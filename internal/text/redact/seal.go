package redact

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const sealStart = "[sealed:"

var sealed = regexp.MustCompile(`\[sealed:[0-9a-f]{16}\]`)

func sealOf(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("%s%x]", sealStart, digest[:8])
}

// Seal replaces the secrets in a JSON document by marks that Unseal can undo. A model must get its
// history back with the secrets, or it would write the marks into files.
func (s Secrets) Seal(document []byte) ([]byte, error) {
	inDocument := func(secret string) bool {
		quoted, _ := json.Marshal(secret) // A string always encodes.
		return bytes.Contains(document, []byte(secret)) || bytes.Contains(document, quoted[1:len(quoted)-1])
	}
	if !slices.ContainsFunc(s.spellings, inDocument) {
		return document, nil
	}
	var pairs []string
	for _, secret := range s.spellings {
		pairs = append(pairs, secret, sealOf(secret))
	}
	return rewrite(document, strings.NewReplacer(pairs...).Replace)
}

// Unseal puts back the secrets that are in this set. Any other secret stays hidden.
func (s Secrets) Unseal(document []byte) ([]byte, error) {
	if !bytes.Contains(document, []byte(sealStart)) {
		return document, nil
	}
	return rewrite(document, func(text string) string {
		return sealed.ReplaceAllStringFunc(text, func(mark string) string {
			if i := slices.IndexFunc(s.spellings, func(secret string) bool { return sealOf(secret) == mark }); i >= 0 {
				return s.spellings[i]
			}
			return Mark
		})
	})
}
