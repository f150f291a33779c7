package scripted

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// lookBack is how many blocks before a marker Claude looks for a prefix that it has.
const lookBack = 20

// prefix stands for the beginning of a request.
type prefix struct {
	digest [sha256.Size]byte
	tokens int64
}

// with returns the prefix that ends in this block.
func (p prefix) with(b block) prefix {
	content := b.content()
	p.digest = sha256.Sum256(append(p.digest[:], b.role+content...))
	if images := int64(b.images()); images > 0 {
		p.tokens += images * engine.TokensPerImage
	} else {
		p.tokens += int64(len(content)/engine.BytesPerToken) + 1
	}
	return p
}

// content is the same wherever a cache marker stands, and whether text is a string or a part.
func (b block) content() string { return encode(plain(b.Value())) }

func plain(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = plain(value[i])
		}
		if len(value) == 1 {
			return value[0]
		}
	case object:
		delete(value, "cache_control")
		if value["type"] == "text" {
			return value["text"]
		}
		for name := range value {
			value[name] = plain(value[name])
		}
	}
	return value
}

func (b block) marked() bool { return strings.Contains(b.Raw, `"cache_control":{`) }

// prefixes returns the prefix that ends in each block.
func (r *Request) prefixes() (all []prefix) {
	var p prefix
	for _, b := range r.blocks {
		p = p.with(b)
		all = append(all, p)
	}
	return all
}

func (r *Request) tokens() int64 { return r.prefixes()[len(r.blocks)-1].tokens }

// promptCache is Claude's, which keeps only what ends at a marker.
type promptCache map[prefix]bool

// read returns what the request costs to read.
func (c promptCache) read(request *Request) events.Usage {
	prefixes := request.prefixes()
	var found, marked int64
	var kept []prefix
	for i, b := range request.blocks {
		if !b.marked() || !claude.MatchString(request.Model) {
			continue
		}
		for _, earlier := range prefixes[max(i-lookBack, 0) : i+1] {
			if c[earlier] {
				found = max(found, earlier.tokens)
			}
		}
		kept = append(kept, prefixes[i])
		marked = prefixes[i].tokens
	}
	for _, p := range kept {
		c[p] = true
	}
	return events.Usage{CacheReadTokens: found, CacheWriteTokens: marked - found, InputTokens: prefixes[len(prefixes)-1].tokens - marked}
}

// signatureAt returns the signature of the thinking in the message with this number. It is bound to all that stands before.
func (r *Request) signatureAt(message int) string {
	var p prefix
	for _, b := range r.blocks {
		if b.message < message && b.kind != thinking {
			p = p.with(b)
		}
	}
	return base64.StdEncoding.EncodeToString(p.digest[:])
}

// signature returns the signature of the answer's thinking.
func (r *Request) signature() string {
	if !r.real() {
		return "signed"
	}
	return r.signatureAt(slices.MaxFunc(r.blocks, func(a, b block) int { return a.message - b.message }).message + 1)
}
