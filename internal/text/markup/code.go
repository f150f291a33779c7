package markup

const fenceLength = 3

// codeTracker follows Markdown's backticks. A fence lasts until it is closed; inline code lasts at
// most to the end of its line, so that a stray backtick hides little markup.
type codeTracker struct {
	// run counts the backticks that were seen last.
	run int
	// opener is the length of the run that began the code, and 0 outside code.
	opener int
}

// covers reports whether b would stand in code if it came next.
func (c codeTracker) covers(b byte) bool {
	c.see(b)
	return c.opener > 0
}

func (c *codeTracker) see(b byte) {
	if b == '`' {
		c.run++
		return
	}
	switch {
	case c.opener == 0:
		c.opener = c.run
	case c.run == c.opener || (c.opener >= fenceLength && c.run > c.opener):
		c.opener = 0
	}
	c.run = 0
	if b == '\n' && c.opener < fenceLength {
		c.opener = 0
	}
}
